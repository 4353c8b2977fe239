"""The commands that turn a result folder into something to show."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import stepgap
from stepgap.cli import options
from stepgap.text import printable

Results = Annotated[Path, typer.Argument(metavar="DIR", help="What bench, or --out, wrote.")]


def report(
    folder: Results,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write here. [default: beside the results]")
    ] = None,
) -> None:
    """Write one offline HTML page, and Markdown with its charts."""
    from stepgap.cli.progress import status_line

    with status_line() as doing:
        written = stepgap.report(folder, out=out, progress=doing)
    print(*map(printable, written.summary), sep="\n", flush=True)
    html, markdown = (printable(str(path)) for path in (written.html, written.markdown))
    print(f"\nWrote {html}, and {markdown} for a pull request.", file=sys.stderr)


def export(
    folder: Results,
    run: Annotated[str, typer.Option(metavar="N", help="A run's number, median or p95.")] = "0",
    engines: Annotated[
        list[str] | None, options.engines("Only this engine. Repeat it. [default: all]")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a matrix, which scenario.")
    ] = None,
    varied: Annotated[
        list[str] | None,
        typer.Option("--where", metavar="KEY=VALUE", help="For a matrix, a varied setting."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here. [default: print it]")
    ] = None,
) -> None:
    """Give one run as Chrome trace JSON, for Perfetto."""
    from stepgap.engines.configuring import split_pairs

    where = split_pairs(varied or [], "--where")
    trace = stepgap.export(folder, scenario, run=run, engines=engines, varied=where, out=out)
    if out is None:
        print(json.dumps(trace))
    else:
        print(f"Wrote {printable(str(out))}. Open it in Perfetto.", file=sys.stderr)
