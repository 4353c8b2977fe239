"""Advice: try changes on the same draws, and rank them by the P95 that they save."""

from stepgap.advice.entry import Entry
from stepgap.advice.ranking import Found, grouped, search

__all__ = ["Entry", "Found", "grouped", "search"]
