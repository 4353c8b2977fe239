"""Adapters that run a draw on a real engine, with sleeping nodes, and observe what it does."""
