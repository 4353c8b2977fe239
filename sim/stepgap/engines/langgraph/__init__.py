"""LangGraph: the real engine, and its model."""
