"""The calls that change nothing outside the run. Asking a model is one; calling a tool is not."""

import asyncio
import builtins
import json
import logging
import typing
from dataclasses import is_dataclass
from random import Random
from types import ModuleType
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import RunnableBinding, RunnableSequence
from langgraph.config import get_config, get_stream_writer
from langgraph.runtime import get_runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

# Of text, numbers and containers: those that only look, and those that change their object.
LOOKING = {name for name in dir(str) if name[0] != "_"}
LOOKING |= {"get", "keys", "values", "items", "copy", "union", "intersection", "difference"}
LOOKING |= {"decode", "group", "groups", "model_dump", "model_dump_json"}
CHANGING = {"append", "extend", "insert", "add", "update", "setdefault", "pop", "remove", "sort"}

# Of a model or a prompt: those that give another like it, and those that ask it.
CONFIGURING = {"bind", "bind_tools", "with_structured_output", "with_config", "with_retry"}
_ASKING = {"invoke", "ainvoke", "batch", "abatch", "stream", "astream", "format_messages"}

_BUILTINS = """abs all any bool chr dict divmod enumerate float format frozenset hasattr int
isinstance len list max min ord pow print range repr reversed round set sorted str sum tuple zip"""
_FUNCTIONS = [getattr(builtins, name) for name in _BUILTINS.split()]
_FUNCTIONS += [asyncio.sleep, asyncio.gather, json.dumps, json.loads, typing.cast]
_FUNCTIONS += [Command, Send, interrupt, get_config, get_runtime, get_stream_writer]
_MODULES = {"time", "math", "re", "random", "statistics", "textwrap", "logging", "zlib"}
_PLAIN = (str, bytes, dict, list, tuple, set, frozenset)


def is_model(value: Any) -> bool:
    """Whether it is a model, a prompt or a parser, or is made of nothing else."""
    if isinstance(value, RunnableSequence):
        return all(map(is_model, value.steps))
    if isinstance(value, RunnableBinding):
        return is_model(value.bound)
    return isinstance(value, BaseLanguageModel | BasePromptTemplate | BaseOutputParser)


def harmless_function(value: Any) -> bool:
    """Whether it is known to be harmless without reading it. So is making a plain record."""
    if any(value is function for function in _FUNCTIONS):
        return True
    if isinstance(value, type):
        record = is_dataclass(value) or typing.is_typeddict(value)
        return record or issubclass(value, BaseModel | BaseException)
    return getattr(value, "__module__", None) in _MODULES


def varies(function: Any) -> bool:
    """Whether it is of the clock or of chance, and so may give something else each time."""
    drawn = isinstance(getattr(function, "__self__", None), Random)
    return drawn or getattr(function, "__module__", None) in ("time", "random")


def harmless_method(owner: Any, name: str) -> bool:
    """The same for a method of this object, or a function of this module."""
    if isinstance(owner, ModuleType):
        return owner.__name__ in _MODULES
    if is_model(owner):
        return name in _ASKING | CONFIGURING | LOOKING
    return isinstance(owner, logging.Logger) or (type(owner) in _PLAIN and name in LOOKING)
