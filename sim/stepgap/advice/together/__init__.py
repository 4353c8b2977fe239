"""The search for what runs in a row and could run together.

needs.py     which nodes may move, and which need each other
rows.py      nodes that could share a step, where there is a barrier
untying.py   needless waits, where there is none; wires.py moves the edges
editor.py    the limits of Dify's editor
calls.py     calls inside one node
searching.py picks the plans that are worth simulating

The items of a map are found by `advice.limits`, since more of them may need more workers too.
"""

from stepgap.advice.together.searching import changes

__all__ = ["changes"]
