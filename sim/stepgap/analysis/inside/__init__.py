"""A look inside observed runs: their calls by name, and why the slow ones are slow.

    chains    which task or call waited for which
    spent     where one run's time went, and which of it the run waited for
    calls     that, summed for each model and tool
    blame     one run's extra time against the median runs, by suspect
    suspects  which of those the slowest runs bear out
    slow      those causes with their figures, as the values in `verdicts`
    summary   `calls` and `slow` together, for a scenario

Nothing is simulated here. Everything is read from `ObservedRun`s.
"""
