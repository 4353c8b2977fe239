"""Scenarios: their schema, their graph, and the random draws that every engine shares."""
