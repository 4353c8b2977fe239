"""Logs of a workflow's runs, laid on its graph. No prompt, output or error text is kept.

    files ──► records ──► passes ──► tasks ──► observed runs, and a fitted scenario

`reading` hands each file to a reader (`dify`, `spans`, `table`), which fills the types in `log`.
`matching` finds each execution's node, and `passes` joins a node's attempts. `placing` lays a run
on the graph as `tasks`, with `branches`, `items` and `failures`, and `moments` times them.
`observing` makes an observed run of it, `fitting` writes the scenario, and `remarks` says what was
left out. `measuring` takes a log through them all.
"""

from stepgap.sources.timings.measuring import measured

__all__ = ["measured"]
