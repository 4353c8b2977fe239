"""The engines. Each family is one folder, which registry.py names in one line.

engine.py        what an engine declares; the rest of stepgap knows no more of it than that
ideal/           `ready`, `pregel`, `batch`, and users' own schedulers
langgraph/       LangGraph's settings, costs, probes, model and real adapter
graphon/         the same for Graphon
harness/         what running any real engine involves
configuring.py   from what the user typed to engines with their settings
"""
