"""The regression gate: new runs against a baseline's, and against a limit.

`sides` turns what users give into pairs of `samples`, and `work` counts what each run did.
`judging` draws the `verdicts` from them, with the tests in `shifts`.
"""
