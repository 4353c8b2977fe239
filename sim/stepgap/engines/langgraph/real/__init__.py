"""Real LangGraph, on sleeping nodes. It is imported only when it is run."""
