"""Run the manual's examples. As a script, also rewrite the output that the pages show.

Each page runs from top to bottom in a new folder, which starts with the files of `example_files`.
A fenced block's first line says what it is:

    ```sh                     commands, one a line
    ```python                 code; a page's blocks share their variables
    ```text  or  ```markdown  straight after either of those, what it prints
    ```console                commands after "$ ", each followed by what it prints
    ```yaml title="a.yaml"    a file to save, in any language

In shown output, a line of "..." stands for lines that are left out. After the language, `varies`
marks output that depends on the clock. It is not compared, and only --varying rewrites it, so use
that on a quiet machine. `exit=1` gives the exit code of the block's commands. With `varies` a busy
machine may change a verdict, so there any code will do, as long as the command printed a result.
"""

import argparse
import io
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import example_files
from stepgap.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

# A command or a block of Python that matches one of these is not run, for the reason given.
NOT_RUN = {
    r"\Amake ": "it builds an environment, and `make test` is what runs this",
    r"\Apip install": "it needs a package index",
    r"\Apython tests/benchmarks/": "these measurements take minutes",
    r"Client\(\).list_runs": "it needs a LangSmith server and its key",
    r"provider.add_span_processor": "it needs the reader's own OpenTelemetry set-up",
}

# Added to a command whose output is not shown, to keep it quick.
FEW_RUNS = {
    "compare": "--runs 40",
    "advise": "--runs 40",
    "capacity": "--runs 200",
    "bench": "--runs 10 --real-runs 2 --jobs 1",
}

FENCE = re.compile(r"^( *)```(\w*)(.*)\n((?:.*\n)*?)\1```$", re.MULTILINE)
GAP = "..."


@dataclass
class Block:
    """A fenced block. `span` is where its text stands in the page."""

    language: str
    options: dict
    text: str
    span: tuple
    indent: str
    adjoins: bool  # only blank lines part it from the block before


def blocks(page):
    text, found, end = page.read_text("utf-8"), [], 0
    for match in FENCE.finditer(text):
        indent, language, words, body = match.groups()
        options = dict(word.partition("=")[::2] for word in shlex.split(words))
        body = re.sub(f"(?m)^{indent}", "", body)
        adjoins = bool(found) and not text[end : match.start()].strip()
        found.append(Block(language, options, body, match.span(4), indent, adjoins))
        end = match.end()
    return found


def is_run(example):
    return not any(re.search(pattern, example) for pattern in NOT_RUN)


def stepgap(arguments):
    """Run the command line in this process, which saves a second of imports. Return its code."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        with patch.object(sys, "argv", ["stepgap", *arguments]):
            main()
    except SystemExit as stop:
        return stop.code
    finally:
        signal.signal(signal.SIGTERM, handler)


def shell(command, expected=0, shown=True):
    """Run one command, and return what it printed."""
    words = shlex.split(command, comments=True)
    if words[:1] == ["stepgap"] and "|" not in words:
        arguments, file = (words[1:-2], words[-1]) if words[-2:-1] == [">"] else (words[1:], None)
        if not shown:
            arguments += FEW_RUNS.get(words[1], "").split()
        with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)) as out:
            code = stepgap(arguments)
        printed = out.buffer.getvalue().decode()
        if file:
            Path(file).write_text(printed, "utf-8")
            printed = ""
    else:
        own = f'python() {{ "{sys.executable}" "$@"; }}; stepgap() {{ python -m stepgap "$@"; }}'
        script = ["bash", "-o", "pipefail", "-c", f"{own}\n{command}"]
        done = subprocess.run(script, stdout=subprocess.PIPE, encoding="utf-8")
        code, printed = done.returncode, done.stdout
    assert code == expected or (expected is None and printed), (
        f"`{command}` ended with {code}\n{printed}"
    )
    return printed


def python(code, names):
    with redirect_stdout(io.StringIO()) as out:
        exec(code, names)
    return out.getvalue()


def excerpt(shown, printed):
    """What `printed` has in the places that `shown` shows, with the same gaps between them."""
    lines = [line.rstrip() for line in printed.strip("\n").split("\n")] if printed else []
    parts = [part.splitlines() for part in re.split(r"(?m)^\.\.\.\n", shown)]
    kept, done = [], 0
    for number, part in enumerate(parts):
        first, last = number == 0, number == len(parts) - 1
        if not first:
            kept.append(GAP)
        if part or (first and last):
            start, end = located(part, lines, done)
            start, done = 0 if first else start, len(lines) if last else end
            kept += lines[start:done]
    return "".join(f"{line}\n" for line in kept)


def located(part, lines, after):
    """Where `part` is among `lines`. If it has changed, go by its first and last line."""
    for start in range(after, len(lines) + 1):
        if lines[start : start + len(part)] == part:
            return start, start + len(part)

    def nearest(line, start):
        def likeness(at):
            return SequenceMatcher(None, line.split(), lines[at].split()).ratio()

        return max(range(start, len(lines)), key=likeness, default=start)

    start = nearest(part[0], after)
    return start, nearest(part[-1], start) + 1


def session(text, expected):
    """A console block with the output that its commands give now."""
    before, *pieces = re.split(r"(?m)^\$ (.*)\n", text)
    assert not before, f"A console block starts with a command: {before}"
    return "".join(
        f"$ {command}\n{excerpt(shown, shell(command, expected)) if is_run(command) else shown}"
        for command, shown in zip(pieces[::2], pieces[1::2], strict=True)
    )


def is_output(block):
    return block is not None and block.adjoins and block.language in ("text", "markdown")


def outputs(page):
    """Run a page in the current folder. Yield each block of output, and what it should hold."""
    names = example_files.prepare()
    for block, following in pairwise([*blocks(page), None]):
        expected = None if "varies" in block.options else int(block.options.get("exit", 0))
        printed = None
        if "title" in block.options:
            Path(block.options["title"]).write_text(block.text, "utf-8")
        elif block.language == "console":
            yield block, session(block.text, expected)
        elif block.language == "sh":
            commands = filter(is_run, block.text.replace("\\\n", "").splitlines())
            printed = "".join(shell(line, expected, is_output(following)) for line in commands)
        elif block.language == "python" and is_run(block.text):
            printed = python(block.text, names)
        if printed is not None and is_output(following):
            yield following, excerpt(following.text, printed)


def refreshed(page, varying=False):
    """The page's text, with the output that its examples give now."""
    text = page.read_text("utf-8")
    fixed = {"STEPGAP_CALIBRATION": "built-in", "COLUMNS": "100"}
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, fixed),
        patch.object(sys, "path", [folder, *sys.path]),
    ):
        found = list(outputs(page))
        for module in Path(folder).glob("*.py"):  # another page may have one of the same name
            sys.modules.pop(module.stem, None)
    for block, now in reversed(found):
        if varying or "varies" not in block.options:
            start, end = block.span
            text = text[:start] + textwrap.indent(now, block.indent) + text[end:]
    return text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Rewrite the output that the manual shows.")
    parser.add_argument("pages", nargs="*", type=lambda name: Path(name).resolve(), default=PAGES)
    parser.add_argument("--varying", action="store_true", help="also what depends on the clock")
    asked = parser.parse_args()
    for page in asked.pages:
        if (text := refreshed(page, asked.varying)) != page.read_text("utf-8"):
            page.write_text(text, "utf-8")
            print(f"Rewrote {page.relative_to(ROOT)}. Check that its prose still fits.")
