"""The SimPy model, and the rules that make it one engine or another.

model.py       the life of a task, which every engine shares; alone, it is `ready`
release.py     when successors are released: the whole difference between 3 s and 4 s
stepped.py     checkpoints between steps: `pregel` and `batch`
langgraph.py   LangGraph's own rules
turns.py       which of its nodes is first to ask for a resource
graphon.py     Graphon's own rules, with those of older releases in old_graphon.py
traffic.py     runs that overlap, and share slots and resources
"""
