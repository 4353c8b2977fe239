"""Providers: resources that count each request and its tokens, as a model's API does.

This is arithmetic alone, on times that the caller gives, so simulated and real runs share it. A
request that must wait *books* its turn at once, which keeps the order first come, first served.
"""

import threading
from collections.abc import Mapping
from fractions import Fraction
from heapq import heapify, heappop, heappush
from math import inf
from typing import NamedTuple

from stepgap.columns import ticks
from stepgap.scenario.resources import Limits, Rate
from stepgap.workload.draws import Draws, Request


class Bucket:
    """Holds one period's worth, starts full, and refills evenly.

    It keeps only the time at which it will be full again, as the generic cell rate algorithm does.
    That time is a whole number of fractions of a tick, so no error builds up.
    """

    __slots__ = ("_full_at", "_parts", "_period", "_unit", "size")

    def __init__(self, rate: Rate):
        count = Fraction(rate.count).limit_denominator(1000)
        self.size, self._period = rate.count, int(ticks(rate.period))
        self._parts = count.numerator  # of a tick
        self._unit = self._period * count.denominator  # the parts in which one unit comes back
        self._full_at = 0

    def ready(self, amount: int) -> float:
        """The first tick at which it holds `amount`. Infinity if it never can."""
        if amount > self.size:
            return inf
        return -(-(self._full_at + amount * self._unit) // self._parts) - self._period

    def take(self, time: float, amount: int) -> None:
        """Take `amount` out at `time`, which is no sooner than it is `ready`."""
        self._full_at = max(self._full_at, int(time) * self._parts) + amount * self._unit

    def give_back(self, amount: int) -> None:
        """Undo a `take` whose time has not come."""
        self._full_at -= amount * self._unit

    def fill(self) -> None:
        """Start again, full, at time 0."""
        self._full_at = 0


class Booking(NamedTuple):
    """A provider's answer to a request."""

    turn: float  # when there is room for it; infinity if there never will be
    made: bool  # False if that is too late, and nothing was set aside
    free_since: float = 0.0  # when the place that it takes was to be free


class Provider:
    """One resource's buckets, and its places for calls at once. Any thread may call it."""

    def __init__(self, limits: Limits):
        self.limits, self._lock = limits, threading.Lock()
        self._requests = Bucket(limits.requests) if limits.requests else None
        self._tokens = Bucket(limits.tokens) if limits.tokens else None
        self._ends: list[float] = []  # a heap of when each place that is taken will be free
        self.counts_all = bool(limits.requests or limits.tokens or limits.refuses)

    def reset(self) -> None:
        """Forget every request."""
        self._ends.clear()
        for bucket in filter(None, (self._requests, self._tokens)):
            bucket.fill()

    def needs_place(self, request: Request) -> bool:
        """Whether it takes one of the places here. Its node may have queued for one already."""
        limits = self.limits
        return bool(limits.at_once) and not (request.queues and limits.places)

    def book(self, request: Request, now: float, latest: float) -> Booking:
        """Set aside all that a request needs, if its turn comes by `latest`."""
        requests, tokens, ends = self._requests, self._tokens, self._ends
        with self._lock:
            turn = free = now
            if places := self.needs_place(request) and self.limits.at_once:
                while ends and ends[0] <= now:
                    heappop(ends)
                if len(ends) == places:
                    turn = free = ends[0]
            if requests:
                turn = max(turn, requests.ready(1))
            if tokens:
                turn = max(turn, tokens.ready(request.tokens))
            if turn > latest or turn == inf:
                return Booking(turn, False)
            if requests:
                requests.take(turn, 1)
            if tokens:
                tokens.take(turn, request.tokens)
            if places:
                if len(ends) == places:
                    heappop(ends)
                heappush(ends, turn + request.finish - request.start)
        return Booking(turn, True, free)

    def cancel(self, request: Request, booking: Booking) -> None:
        """Give back what a request booked and will not use. Other bookings keep their turns."""
        with self._lock:
            if self._requests:
                self._requests.give_back(1)
            if self._tokens:
                self._tokens.give_back(request.tokens)
            end = booking.turn + request.finish - request.start
            if self.needs_place(request) and end in self._ends:
                self._ends[self._ends.index(end)] = booking.free_since
                heapify(self._ends)


class Providers(dict[str, Provider]):
    """A provider for each resource that has a limit, by name."""

    def __init__(self, limits: Mapping[str, Limits]):
        super().__init__((name, Provider(own)) for name, own in limits.items())
        self._count_all = any(provider.counts_all for provider in self.values())

    def concern(self, draws: Draws) -> bool:
        """False if no request of these draws can need one, so that none has to be laid out."""
        return self._count_all or (bool(self) and draws.observed)
