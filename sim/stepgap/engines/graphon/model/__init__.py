"""The model of Graphon. Its releases share one executor, and differ in the parts that it is given.

executor.py     what happens to each node, edge and group
instance.py     one engine instance: its workers, its dispatcher and its layers
containers.py   maps and loops: on the run's own workers, or on a child engine for each item
elastic.py      the pools that grow and shrink, before 0.8
old_pools.py    those of 0.6 and 0.7
turning.py      the dispatcher that resizes them
deployment.py   what a release and its host decide
releases.py     puts the parts together for a deployment
"""
