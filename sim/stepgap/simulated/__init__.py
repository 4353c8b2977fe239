"""The SimPy model. `release.py` holds the whole difference between 3 s and 4 s."""
