"""What a node's or a router's code can do on any input, found by reading it and never running it.

What some runs did is no proof for other runs, so `shown` rests on this alone. Whatever is not
understood counts as unknown.

definitions.py  from a function to its source
scopes.py       what an expression in it may stand for
harmless.py     the calls that change nothing outside the run
plain.py        whether a value is data, or may be a client whose `get` does more than look
uses.py         the keys that it reads, and whether it may have side effects
returns.py      the keys that it writes, and where it may go on to
"""
