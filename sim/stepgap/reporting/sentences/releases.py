"""Notes on a product's releases and limits, as sentences."""

from stepgap.analysis import notes
from stepgap.text import duration, plural


def shown(note: notes.ReleasesShown) -> str:
    """Why there is one row for all releases, or several."""
    if len(note.rows) == 1:
        return (
            f"Every release of {note.product}, from {note.rows[0]}, is within 3% or 20 ms here, "
            f"so one row of {note.engine} stands for all."
        )
    return (
        f"No release of {note.product} was named, and they differ here, so each row of "
        f"{note.engine} is for those in its name. {_name_yours(note.engine)}"
    )


def fitted(note: notes.ReleasesFitted) -> str:
    """Which release the logs picked, and which others they cannot tell from it."""
    text = f"{note.product} {note.version} is taken to have made the logged runs."
    if note.alike != note.version:
        text += f" They fit {note.alike} alike."
    return f"{text} {_name_yours(note.engine)}"


def assumed(note: notes.ReleaseAssumed) -> str:
    """Which release a result is for, and how others differ, if they were tried."""
    text = f"No release of {note.product} was named, so this is for {note.version}."
    if note.own and not note.others:
        return f"{text} Every release from {note.own.releases} gives the same, within 3% or 20 ms."
    if note.own:
        each = "; ".join(map(_on_release, (note.own, *note.others)))
        text += f" Another would change the answer. The P95 of a quick sample: {each}."
        if note.own.changed is not None:
            text += " The change is the best one that is not an upgrade."
    return f"{text} {_name_yours(note.engine)}"


def bare(note: notes.BareLibrary) -> str:
    """That a library's figures are not those of the product that ships it."""
    return (
        f"{note.engine} is the bare library. {note.product} ships it in other releases and with "
        f"other settings, so an install can be far slower or faster. For that, use -e {note.model}."
    )


def _on_release(one: notes.OnRelease) -> str:
    text = f"on {one.releases}, {'every run fails' if one.p95 is None else duration(one.p95)}"
    return text if one.changed is None else f"{text}, or {duration(one.changed)} with the change"


def _name_yours(engine: str) -> str:
    return f"Name yours, as in -e {engine}:version=1.16."


def writes_matter(note: notes.WritesMatter) -> str:
    """That the figures may be too good for a real install, or else why compare's are better."""
    own, other = ("none" if p95 is None else duration(p95) for p95 in (note.p95, note.with_writes))
    if note.counted:
        return (
            f"This counts {note.product}'s database writes, as taking no time. During one, workers "
            f"take the queued tasks, and the pool then grows less. A comparison leaves them "
            f"out, which in a quick sample takes the P95 from {other} to {own}."
        )
    return (
        f"{note.engine} leaves out {note.product}'s database writes. During one, however short, "
        f"workers take the queued tasks, and the pool then grows less. In a quick sample that "
        f"takes the P95 from {own} to {other}. Add --set persist=2ms, or give a log."
    )


def aborted(note: notes.Aborted) -> str:
    """How many runs went past a limit, and what sets it."""
    if note.key == "max_steps":
        limit = f"at step {note.limit + 1:,.0f}"
    else:
        limit = f"when a node ended after {note.limit:,g} s"
    return (
        f"{note.engine} aborted {note.aborted:,} of {plural(note.runs, 'run')} {limit}. "
        f"{note.setting} sets that limit."
    )
