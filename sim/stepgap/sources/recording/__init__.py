"""Watching someone's own LangGraph runs live. No state, prompt, output or error text is kept.

observer.py   a callback handler that makes spans, as a tracer would, and notes what none can see
sightings.py  those notes: edges taken, settings, checkpoint writes and waits for a thread
taps.py       timing a checkpointer's and an event loop's methods while a recording lasts
watchdog.py   finding the code that blocks an event loop
runs.py       from all that to observed runs, through the traces' assembly
blueprints.py the graph's wiring, with what code/ and schemas.py read of its nodes and its state
faults.py     the mistakes that a run shows, such as a join that ran twice
watched.py    what `load` needs of a recording, and loading.py what it makes of that
passes.py     one run as a scenario to edit
"""
