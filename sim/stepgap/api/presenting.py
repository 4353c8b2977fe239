"""Results for other eyes: a report, and a trace for Perfetto."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepgap.analysis.capacity.answers import Answer
from stepgap.api import arguments, sizing
from stepgap.api.comparison import Comparison
from stepgap.benchmark import contents, stored, views
from stepgap.benchmark.conclusions import Conclusion
from stepgap.benchmark.study import Study, WhichRun
from stepgap.engines.ideal.scheduler import Scheduler
from stepgap.errors import InputError
from stepgap.files import folders
from stepgap.files.folders import Folder
from stepgap.reporting import chrome
from stepgap.reporting.benchmark import Benchmark
from stepgap.reporting.sentences.notes import sentence
from stepgap.text import listed, quote


@dataclass(frozen=True)
class Report:
    """The files that `report` wrote, and what they conclude."""

    html: Path
    markdown: Path
    findings: list[str]  # the first is the headline
    typed_findings: (
        list[Conclusion] | list[Answer]
    )  # the value behind each; of capacity, an engine's
    summary: list[str]  # the sentences that the page opens with

    def _repr_html_(self) -> str:
        from stepgap.reporting import blocks

        headline, *rest = self.summary
        return blocks.for_notebook([blocks.Paragraph(headline, strong=True), blocks.Bullets(rest)])


def report(
    folder: Folder,
    *,
    out: Folder | None = None,
    schedulers: Sequence[Scheduler] = (),
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Write `report.html`, and `report.md` with its `charts`, for the results in a folder.

    Args:
        folder: What `bench`, or `compare` or `capacity` with `out`, wrote.
        out: Where to write. The default is the same folder; another must hold no results. A
            file that would be replaced by a different one moves to `previous/N`.
        schedulers: Your own that made these results. Advice on one needs its functions.
        progress: Called with a few words as each slow part begins.
    """
    from stepgap.reporting.page import Page

    if not isinstance(folder, str | Path):
        raise InputError(
            "a report is made from a folder", "save the results with `out`, and give that"
        )
    source, into = Path(folder), Path(folder if out is None else out)
    stored.check(source)  # before any folder is made
    html, markdown, _ = folders.REPORT
    with folders.publishing(into) as aside, folders.unchanged(source):
        if not into.samefile(source) and any(layout.holds(into) for layout in folders.LAYOUTS):
            cause = f"{quote(into)} holds other results, and this report would pass for theirs"
            raise InputError(cause, "give another folder")
        if folders.CAPACITY.holds(source):
            found = sizing.saved(source)
            found.write_page(aside / html, aside / markdown)
            remarks = [f"{title}: {text}" for title, text in found.remarks()]
            said = [found.headline, *remarks]
            return Report(into / html, into / markdown, said, found.answers, [found.lead, *remarks])
        doing = progress or (lambda _: None)
        gathered = contents.gather(
            stored.read(source, sentence, arguments.schedulers(schedulers)), doing
        )
        page = Page(gathered, aside, doing)
        (aside / html).write_text(page.html(), "utf-8")
        (aside / markdown).write_text(page.markdown(), "utf-8")
    return Report(
        into / html,
        into / markdown,
        [page.headline, *page.findings],
        gathered.conclusions,
        page.summary,
    )


def export(
    results: Comparison | Benchmark | Folder,
    scenario: str | None = None,
    *,
    run: WhichRun = 0,
    engines: Sequence[str] | None = None,
    varied: Mapping[str, Any] | None = None,
    out: Folder | None = None,
) -> dict[str, Any]:
    """One run as Chrome trace JSON, for Perfetto: a slice an attempt, and a flow an edge.

    Args:
        results: What `compare`, `bench` or `record` returned, or a result folder.
        scenario, varied: For a matrix, the combination.
        run: A number, "median" or "p95".
        engines: Their labels. The default is every engine that made this run.
        out: A file to write it to. One that it would replace moves to `previous/N`.
    """
    arguments.check(settings=varied)
    if isinstance(results, Comparison | Benchmark):
        trace = _trace(results.study, scenario, run, engines, varied or {})
    else:
        with folders.unchanged(Path(results)):
            trace = _trace(
                stored.read(Path(results), sentence), scenario, run, engines, varied or {}
            )
    if out is not None:
        folders.write_file(Path(out), json.dumps(trace).encode())
    return trace


def _trace(
    study: Study,
    scenario: str | None,
    run: WhichRun,
    engines: Sequence[str] | None,
    varied: Mapping[str, Any],
) -> dict[str, Any]:
    combination = study.one(scenario, varied)
    cells = combination.pick(arguments.labels(engines))
    number, _ = combination.run(run, cells)
    found = {cell.label: one for cell in cells if (one := cell.timeline(number))}
    # Unless asked for, an engine that made fewer runs is simply left out.
    wanted = cells if engines or not found else [c for c in cells if number < c.figures["runs"]]
    if missing := [cell for cell in wanted if cell.label not in found]:
        cause = f"run {number} was not kept on {listed([quote(cell.label) for cell in missing])}"
        fix = views.how_to_get(missing)
        raise InputError(cause, f"{fix}; or name only the other engines" if found else fix)
    about = {"scenario": combination.title, "run": number, "seed": study.about["seed"]}
    return chrome.trace(found, about | study.about["versions"])
