"""Real Graphon 0.8, on sleeping nodes. It is imported only when it is run."""
