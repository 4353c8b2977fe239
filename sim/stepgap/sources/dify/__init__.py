"""A Dify export (DSL). Only ids, types, titles, edges, options and variables' names are kept.

Everything else may be a prompt or a key, so no message here quotes a value. Options are numbered
for the same reason: a classifier's class names are prompts.
"""

from stepgap.sources.dify.conversion import convert
from stepgap.sources.dify.export import matches

__all__ = ["convert", "matches"]
