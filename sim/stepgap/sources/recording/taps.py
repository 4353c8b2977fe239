"""Listening in on methods that report to no callback: a checkpointer's, and an event loop's.

A tap wraps a method on its class for as long as any recording listens, and changes nothing that
the method does. It is not put on the object, since LangGraph copies checkpointers.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any

from stepgap.sources.recording.sightings import Hop, now

Method = Callable[..., Any]
Listeners = list[Callable[..., Any]]
Wrapper = Callable[[type, str, Method, Listeners], Method]

_lock = threading.Lock()
_thread = threading.local()
_taps: dict[tuple[type, str], tuple[Listeners, Method | None]] = {}  # and the class's own method


def tap(owner: type, name: str, wrapper: Wrapper, listener: Callable[..., Any]) -> None:
    """Have `listener` hear of calls of a method until `untap`. A second time changes nothing."""
    with _lock:
        if (owner, name) not in _taps:
            listeners: Listeners = []
            own, method = vars(owner).get(name), getattr(owner, name)
            setattr(owner, name, wraps(method)(wrapper(owner, name, method, listeners)))
            _taps[owner, name] = listeners, own
        if listener not in (listeners := _taps[owner, name][0]):
            listeners.append(listener)


def untap(listener: Callable[..., Any]) -> None:
    """Stop `listener`, and put back each method that nobody listens to any more."""
    with _lock:
        for (owner, name), (listeners, own) in list(_taps.items()):
            if listener in listeners:
                listeners.remove(listener)
            if not listeners:
                del _taps[owner, name]
                if own:
                    setattr(owner, name, own)
                else:
                    delattr(owner, name)


def saver_method(owner: type, name: str, method: Method, listeners: Listeners) -> Method:
    """After a checkpointer's method, call each listener with its name, its config and its start."""

    def tell(saver: object, args: Any, options: Any, start: int) -> None:
        if type(saver) is owner:  # or else a subclass has passed the call on
            for listener in list(listeners):
                listener(name, args[0] if args else options.get("config"), start)

    def timed(saver: object, *args: Any, **options: Any) -> Any:
        start = now()
        try:
            return method(saver, *args, **options)
        finally:
            tell(saver, args, options, start)

    async def atimed(saver: object, *args: Any, **options: Any) -> Any:
        start = now()
        try:
            return await method(saver, *args, **options)
        finally:
            tell(saver, args, options, start)

    return atimed if name.startswith("a") else timed


def run_in_executor(owner: type, name: str, method: Method, listeners: Listeners) -> Method:
    """Time what a loop hands to its threads. Each listener gives a list for the Hop, or None."""

    def handed_over(loop: object, executor: object, func: Method, *args: Any) -> Any:
        if executor is not None or type(loop) is not owner:
            return method(loop, executor, func, *args)
        logs, submitted = [listener() for listener in list(listeners)], now()

        def timed(*args: Any) -> Any:
            began, waited = now(), getattr(_thread, "freed", 0) > submitted
            try:
                return func(*args)
            finally:
                _thread.freed = ended = now()
                for log in logs:
                    if log is not None:
                        log.append(Hop(submitted, began, ended, waited))

        return method(loop, executor, timed, *args)

    return handed_over
