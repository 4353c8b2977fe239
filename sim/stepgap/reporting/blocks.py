"""The parts of a page, each as HTML and as Markdown. Text is escaped here and nowhere else."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Protocol

from stepgap.text import printable

# Each sign that Markdown or GitHub could act on; an underscore only at the edge of a word.
_MARKUP = re.compile(r"[\\`*\[\]|$~#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=\w+:|//)")


class Block(Protocol):
    def html(self) -> str: ...
    def markdown(self) -> str: ...


def _html(tag: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{tag}{attribute}>{escape(printable(text))}</{tag}>"


def _markdown(text: str) -> str:
    text = _MARKUP.sub(lambda sign: f"\\{sign[0]}", printable(text).strip())
    text = re.sub(r"^(\d+)([.)](?= |$))", r"\1\\\2", text)  # or it would start a list
    # An empty comment keeps @name from calling someone to the pull request.
    return escape(text, quote=False).replace("@", "@<!-- -->")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2

    def html(self) -> str:
        return _html(f"h{self.level}", self.text)

    def markdown(self) -> str:
        return f"{'#' * self.level} {_markdown(self.text)}"


@dataclass(frozen=True)
class Paragraph:
    text: str
    strong: bool = False
    small: bool = False

    def html(self) -> str:
        inner = _html("strong", self.text) if self.strong else escape(printable(self.text))
        return f'<p class="small">{inner}</p>' if self.small else f"<p>{inner}</p>"

    def markdown(self) -> str:
        return f"**{_markdown(self.text)}**" if self.strong else _markdown(self.text)


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]

    def html(self) -> str:
        return f"<ul>{''.join(_html('li', item) for item in self.items)}</ul>" * bool(self.items)

    def markdown(self) -> str:
        return "\n".join(f"- {_markdown(item)}" for item in self.items)


@dataclass(frozen=True)
class Table:
    """A row of one cell is a heading for those below it."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Container[int] = (0,)  # the columns that are not numbers

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            if len(row) == 1 < len(self.titles):
                text = escape(printable(row[0]))
                return f'<tr class="group"><th colspan="{len(self.titles)}">{text}</th></tr>'
            kinds = ("" if number in self.left else "number" for number in range(len(row)))
            return f"<tr>{''.join(map(_html, [tag] * len(row), row, kinds))}</tr>"

        body = "\n".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.titles)}</thead><tbody>\n{body}</tbody></table>"

    def markdown(self) -> str:
        def line(row: Sequence[str]) -> str:
            cells = [*map(_markdown, row)]
            if len(row) == 1 < len(self.titles):
                cells = [f"**{cells[0]}**", *[""] * (len(self.titles) - 1)]
            return f"| {' | '.join(cells)} |"

        rule = "|".join("---" if n in self.left else "--:" for n in range(len(self.titles)))
        return "\n".join([line(self.titles), f"|{rule}|", *map(line, self.rows)])


@dataclass(frozen=True)
class Code:
    text: str
    language: str

    def html(self) -> str:
        return f"<pre>{escape(self.text)}</pre>"

    def markdown(self) -> str:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", self.text))])
        return f"{fence}{self.language}\n{self.text.rstrip()}\n{fence}"


@dataclass(frozen=True)
class Picture:
    title: str
    svg: str
    file: str  # of its PNG, from the Markdown file

    def html(self) -> str:
        svg = self.svg[self.svg.index("<svg") :]
        return f'<figure role="img" aria-label="{escape(printable(self.title))}">{svg}</figure>'

    def markdown(self) -> str:
        return f"![{_markdown(self.title)}]({self.file})"


def for_notebook(parts: Iterable[Block]) -> str:
    # These classes keep a notebook from reading what lies between two $ as mathematics.
    style = "<style>.stepgap td, .stepgap th {text-align: left !important}</style>"
    body = "".join(part.html() for part in parts)
    return f'<div class="stepgap tex2jax_ignore mathjax_ignore">{style}{body}</div>'


def as_markdown(parts: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, (part.markdown() for part in parts))) + "\n"
