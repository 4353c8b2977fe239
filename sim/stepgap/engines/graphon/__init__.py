"""Graphon, which is Dify's engine: the real one, and models of three releases."""
