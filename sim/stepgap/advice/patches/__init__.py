"""Making a change on the user's own LangGraph graph, with code that needs no stepgap.

edges.py, graphs.py  the functions that a patch is made of
printing.py          rewirings as data, and their patch as text
paths.py             every path through a graph, before and after some rewirings
planning.py          the rewirings that keep the same nodes running as often, or what is in the way
judging.py           whether any node would see different data on any of those paths
assumed.py           a blueprint for a graph that was never seen itself
attaching.py         from a change that the search found to the same change with its patch
joins.py             changes that mend a join that ran twice or never
stand_in.py          running a patch on real LangGraph, with sleeping nodes
"""
