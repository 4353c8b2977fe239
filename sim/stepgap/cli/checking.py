"""The command that fails a build on a regression."""

import json
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

import stepgap
from stepgap.cli import options
from stepgap.text import printable


def check(
    new: Annotated[
        str,
        typer.Argument(
            metavar="NEW", help="Traces, a recording, a scenario, an export or a result folder."
        ),
    ],
    baseline: Annotated[
        str | None, typer.Option(metavar="OLD", help="The same, from before the change.")
    ] = None,
    max_slower: Annotated[
        str, typer.Option(metavar="PERCENT", help="How much slower P95 and first output may get.")
    ] = "10%",
    p95: Annotated[
        str | None, typer.Option(metavar="TIME", help="The most that the new P95 may be.")
    ] = None,
    timings: options.Timings = None,
    baseline_timings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", readable=False, help="The baseline's observed runs."),
    ] = None,
    program: options.Program = None,
    engines: Annotated[
        list[str] | None,
        options.engines("The engine to run a scenario on, or to pick from a folder."),
    ] = None,
    settings: options.Settings = None,
    runs: Annotated[
        int | None, options.count("Runs of a scenario. [default: 1, or up to 2,000 if random]")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Fail if runs got slower. Exits 0 on a pass, 1 on a regression, 2 if it cannot tell."""
    from stepgap.engines.configuring import split_pairs

    if engines and engines[1:]:  # or else all but the last would be ignored
        raise stepgap.InputError("a check takes one engine", "give -e once")
    try:
        result = stepgap.check(
            new,
            baseline,
            max_slower=max_slower,
            p95=p95,
            timings=timings or (),
            baseline_timings=baseline_timings or (),
            program=program,
            engine=engines[0] if engines else None,
            settings=split_pairs(settings or [], "--set"),
            runs=runs,
        )
    except OSError as error:  # other commands exit 1 on these, which here means a regression
        raise stepgap.InputError(printable(str(error))) from None
    except stepgap.InputError:
        raise
    except Exception:  # so does Python, on a fault of stepgap's own
        traceback.print_exc()
        raise typer.Exit(2) from None
    text = json.dumps(result.to_dict(), indent=2) + "\n" if as_json else result.markdown()
    sys.stdout.buffer.write(text.encode())  # UTF-8, whatever the CI machine's encoding
    sys.stdout.flush()
    raise typer.Exit(result.exit_code)
