"""A table of nodes and durations, as a spreadsheet saves it. Other columns are never read."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from stepgap.errors import InputError
from stepgap.importers.timings.log import Execution, LoggedRun
from stepgap.scenario import values

_HEADINGS = {
    "id": ("node id", "nodeid", "节点id"),
    "node": (
        "node",
        "node name",
        "node title",
        "title",
        "name",
        "step",
        "task",
        "节点",
        "节点名称",
        "名称",
        "id",
    ),
    "time": (
        "duration",
        "elapsed time",
        "elapsed",
        "latency",
        "runtime",
        "execution time",
        "耗时",
        "时长",
        "time",
        "",
    ),
    "run": ("run", "run id", "workflow run id", "trace", "trace id"),
    "status": ("status", "level", "状态"),
    "unit": ("unit", "units", "单位"),
}
_UNIT = re.compile(
    r"(?:^| )(?:in )?(us|μs|ms|msec|millis|milliseconds|s|sec|secs|seconds|min|minutes|毫秒|秒)$"
)
_FAILED = ("failed", "fail", "failure", "error", "exception", "retry", "timeout", "失败")
_BLANK = ("", "-", "na", "n/a", "#n/a", "null", "none", "nan")
_EXAMPLE = "give a heading row such as: node,duration"

Row = tuple[int, list[str]]  # with its line


@dataclass
class _Layout:
    columns: dict[str, int]
    unit: str
    width: int
    rows: list[Row]
    delimiter: str


def runs(content: str) -> list[LoggedRun]:
    layout = _find_layout(content)

    def cell(row: list[str], column: str) -> str:
        place = layout.columns.get(column, len(row))
        return row[place] if place < len(row) else ""

    mark = _decimal_mark([cell(row, "time") for _, row in layout.rows], layout.delimiter)
    found: dict[str, LoggedRun] = defaultdict(lambda: LoggedRun(one_run="run" in layout.columns))
    for line, row in layout.rows:
        id, title, time = cell(row, "id"), cell(row, "node"), cell(row, "time")
        if not (id or title) or _columns(row) or (row[0].startswith("#") and not time):
            continue  # a sum, a repeated heading or a comment
        if any(row[layout.width :]):
            fix = "put quotes around a cell that holds the separator, and use a point for decimals"
            raise InputError("this row has more cells than the heading", fix, line=line)
        if time.lower() in _BLANK:  # it did not run, or was not timed
            found[cell(row, "run")].blank.append(title or id)
            continue
        seconds = _seconds(time, cell(row, "unit") or layout.unit, mark, line)
        status = cell(row, "status").lower()
        failed = status in _FAILED if "status" in layout.columns else None
        # `id` is blank for most tables, whose one name column may hold either.
        execution = Execution(
            id or title, title.removeprefix("'"), seconds, failed, status == "retry"
        )
        found[cell(row, "run")].executions.append(execution)
    return list(found.values())


def _find_layout(content: str) -> _Layout:
    readings = [(delimiter, _rows(content, delimiter)) for delimiter in ",;\t|"]
    for delimiter, rows in readings:
        for place, (line, row) in enumerate(rows[:50]):  # a title may stand above the heading
            if found := _columns(row, line):
                return _Layout(*found, len(row), rows[place + 1 :], delimiter)
    for delimiter, rows in readings[::-1]:
        if rows and all(len(row) == 2 and re.match(r"[\d.]", row[1]) for _, row in rows):
            return _Layout({"node": 0, "time": 1}, "", 2, rows, delimiter)
    raise InputError("found no column of nodes with a column of durations", _EXAMPLE, line=1)


def _rows(content: str, delimiter: str) -> list[Row]:
    reader = csv.reader(
        io.StringIO(content, newline=""), delimiter=delimiter, skipinitialspace=True
    )
    with suppress(csv.Error):
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        return [(line, row) for line, row in rows if "".join(row).strip("-:=")]  # not a rule
    return []


def _columns(row: list[str], line: int | None = None) -> tuple[dict[str, int], str] | None:
    """If this is a heading row: where each column is, and the unit of the durations."""
    row = [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell) for cell in row]  # elapsedMs
    words = [
        re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", cell).lower()).strip() for cell in row
    ]
    units = [match[1] if (match := _UNIT.search(word)) else "" for word in words]
    # A heading that is only a unit, such as `ms`, is left as "". An empty one is no heading.
    words = [_UNIT.sub("", word) if word else "?" for word in words]
    columns = {}
    for column, headings in _HEADINGS.items():
        if (heading := next((h for h in headings if h in words), None)) is not None:
            columns[column] = words.index(heading)
    if "time" not in columns or not {"node", "id"} & columns.keys():
        return None
    # `time` alone is often the time of day, beside a duration under a heading that is not known.
    chosen = words[columns["time"]]
    rival = chosen == "time" and any(re.search("duration|elapsed|latency", word) for word in words)
    if line and (rival or words.count(chosen) > 1):
        raise InputError("two columns could hold the durations", "head one 'duration'", line=line)
    return columns, units[columns["time"]]


def _decimal_mark(cells: list[str], delimiter: str) -> str:
    """What the column itself shows; "" if it does not, as with `1,234` alone."""
    marks = set()
    for cell in cells:
        if match := re.match(r"(?:(\d+)[.,](?=\d{3}[.,]))?.*?(\d*)([.,])(\d+)[^.,]*$", cell):
            grouped = (
                len(match[4]) == 3 and 1 <= len(match[2]) <= 3 and not match[2].startswith("0")
            )
            if not grouped or {".", ","} <= set(cell):
                marks.add(match[3])
    if len(marks) == 1:
        return marks.pop()
    # Points are for decimals between commas, and where every value has as many digits after one.
    regular = delimiter == "," or (delimiter != ";" and all("." in cell for cell in cells if cell))
    return "." if regular and not marks and not any("," in cell for cell in cells) else ""


def _seconds(cell: str, unit: str, mark: str, line: int) -> float:
    number = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", cell.removeprefix("'"))
    if re.search("[.,]", number):
        if not mark:
            shown = f"'{cell}'" if re.fullmatch(r"[\d.,]+", cell) else "this duration"
            fix = "save it with commas between cells, points for decimals and no thousands mark"
            raise InputError(
                f"in {shown}, the mark could be for decimals or thousands", fix, line=line
            )
        number = number.replace("," if mark == "." else ".", "").replace(",", ".")
    with suppress(InputError):
        if clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)", number):
            return values.seconds(int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3]))
        return values.seconds(number + unit if number[-1:].isdigit() else number)
    raise InputError(
        "this duration is not a time of 0 or more", "write it like 1.5, 1.5s or 250ms", line=line
    )
