"""The command line: it parses, calls the Python API, and prints.

Heavy imports stand inside the commands, so that `--help` answers at once.
"""

import io
import json
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from stepgap import __version__
from stepgap.errors import InputError
from stepgap.text import printable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]

Timings = Annotated[
    list[Path] | None,
    typer.Option(
        "--timings",
        metavar="FILE",
        readable=False,
        help="Measured times: a CSV, a Dify log or a Langfuse export.",
    ),
]


def _version(wanted: bool) -> None:
    if wanted:
        print(f"stepgap {__version__}")
        raise typer.Exit


@app.callback()
def stepgap(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run one workflow graph under several schedulers, and explain every idle gap.

    Start with: stepgap compare 3s-vs-4s
    """


@app.command()
def compare(
    scenario: Annotated[
        str,
        typer.Argument(
            metavar="SCENARIO", help="A built-in name, a scenario, a Dify export or WfFormat."
        ),
    ],
    engines: Annotated[
        list[str] | None,
        typer.Option(
            "--engine",
            "-e",
            metavar="NAME[:KEY=VALUE,...]",
            help="An engine and its settings. Repeat it. [default: ready, pregel, langgraph]",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Runs for each engine. [default: 1, or up to 2,000 if random]"
        ),
    ] = None,
    real_runs: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Runs for each real engine. [default: about 15 s of them]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Picks the random draws.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting for every engine that has it."),
    ] = None,
    timings: Timings = None,
    as_json: Json = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the tables and the chart here.")
    ] = None,
) -> None:
    """Run a scenario on several engines, on the same draws."""
    from stepgap import api
    from stepgap.cli.progress import progress_bar
    from stepgap.configuring import split_pairs
    from stepgap.reporting import folder, terminal

    shared = split_pairs(settings or [], "--set")
    if out is not None:
        folder.check(out)  # before the runs, which may be long
    with progress_bar() as progress:
        comparison = api.compare(
            scenario,
            engines,
            runs=runs,
            real_runs=real_runs,
            seed=seed,
            settings=shared,
            timings=timings or (),
            progress=progress,
        )
    if as_json:
        print(json.dumps(comparison.to_dict(), indent=2))
    else:
        terminal.show(comparison, terminal.console())
    if out is not None:
        sys.stdout.flush()
        comparison.save(out)
        chart = printable(str(out / "timeline.png"))
        print(f"\nWrote {chart}, with the SVG and the tables beside it.", file=sys.stderr)


@app.command("import")
def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A Dify export, WfFormat or a scenario.")
    ],
    timings: Timings = None,
) -> None:
    """Print a file as a scenario that you can edit."""
    from stepgap import api

    scenario = api.load(file, timings or ())
    sys.stdout.buffer.write(scenario.to_yaml().encode())  # UTF-8, whatever the terminal's encoding
    for remark in scenario.remarks:
        print(printable(remark), file=sys.stderr)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the built-in scenarios and the engines."""
    from stepgap import api
    from stepgap.reporting import terminal

    if as_json:
        print(json.dumps(api.catalogue(), indent=2))
    else:
        for rows in api.catalogue().values():
            terminal.show_list(rows, terminal.console())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # a name may not fit the terminal's encoding
    # So that `timeout` and `kill` clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="stepgap")
    except InputError as error:
        print(f"stepgap: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"stepgap: {printable(str(error))}", file=sys.stderr)
        sys.exit(1)
