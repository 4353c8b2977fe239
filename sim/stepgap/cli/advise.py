"""The `advise` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from stepgap.errors import InputError


def advise(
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
            help="The engine that you run on. [default: langgraph-sim; for Dify, graphon-sim]",
        ),
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Also run the best change on the real engine.")
    ] = False,
    runs: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Runs for each change. [default: 1, or up to 2,000 if random]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Picks the random draws.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A setting of the engine."),
    ] = None,
    timings: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="Measured times: a CSV, a Dify log or a Langfuse export.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
) -> None:
    """Rank groups, settings and faster nodes by the P95 that they save."""
    from stepgap import advising
    from stepgap.cli.progress import progress_bar
    from stepgap.engines import split_pairs
    from stepgap.reporting import terminal

    if engines and engines[1:]:  # or else all but the last would be ignored
        raise InputError("advice is for one engine", "give -e once")
    with progress_bar() as progress:
        advice = advising.advise(
            scenario,
            engines[0] if engines else None,
            runs=runs,
            seed=seed,
            settings=split_pairs(settings or [], "--set"),
            timings=timings or (),
            verify=verify,
            progress=progress,
        )
    if as_json:
        print(json.dumps(advice.to_dict(), indent=2))
    else:
        advice.show(terminal.console())
