"""The arguments, options and output that several commands share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import stepgap


def count(help: str) -> Any:
    """An option that takes a whole number of 1 or more."""
    return typer.Option(min=1, metavar="N", help=help)


def engines(help: str) -> Any:
    """The `--engine` option, with a command's own help text."""
    return typer.Option("--engine", "-e", metavar="NAME[:KEY=VALUE,...]", help=help)


Scenario = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A built-in name, a scenario, traces, a Dify export or WfFormat."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Details = Annotated[bool, typer.Option("--details", help="Print all, not just the first screen.")]
Seed = Annotated[int, typer.Option(metavar="S", help="Picks the random draws.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting for every engine that has it."),
]
WhatIf = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CHANGE",
        help="Also simulate with a change, such as A.time=-20% or together=A+B. Repeat it.",
    ),
]
RealRuns = Annotated[int | None, count("Runs for each real engine. [default: about 15 s of them]")]
Timings = Annotated[
    list[Path] | None,
    typer.Option(
        "--timings",
        metavar="FILE",
        readable=False,
        help="Observed runs: a graph's traces, a Dify log, or a table.",
    ),
]
Program = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The graph to replay, where traces hold several."),
]
Calibration = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="The models' overheads, or built-in. [default: what calibrate saved]",
    ),
]


def source(scenario: str, timings: list[Path] | None, program: str | None) -> tuple[Any, Any]:
    """The scenario and the timings to hand to the API. Only `load` can pick a program."""
    if program is None:
        return scenario, timings or ()
    return stepgap.load(scenario, timings or (), program=program), ()


def show(result: Any, as_json: bool = False, **options: bool) -> None:
    """Print what a function of the API returned. `options` are those of its `show`."""
    from stepgap.reporting import terminal

    if as_json:
        print(json.dumps(result.to_dict(), indent=2), flush=True)
    else:
        result.show(terminal.console(), **options)
