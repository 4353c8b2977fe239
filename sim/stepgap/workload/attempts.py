"""The attempts of a node that can fail, time out or pause, drawn before the run."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stepgap.columns import SECOND, Floats, Keys, ticks
from stepgap.errors import InputError
from stepgap.scenario.distributions import Distribution
from stepgap.scenario.schema import NodeSpec
from stepgap.scenario.values import MAX_SECONDS
from stepgap.workload import randomness
from stepgap.workload.sampler import Sampler


class Outcome(IntEnum):
    """How an attempt ended."""

    OK = 0
    TOLERATED = 1  # failed for good, and `on_error` lets the run go on
    RETRY = 2  # failed, with an attempt to come
    PAUSED = 3
    CANCELLED = 4  # cut short by another node's failure
    FATAL = 5  # failed for good, and fails the run
    LOST = 6  # cut short by a crash


COMPLETES = int(Outcome.TOLERATED)  # the worst that does, as a plain number for hot loops


class Attempt(NamedTuple):
    """One try at a task: how long it takes, and how it ends."""

    time: float
    outcome: Outcome = Outcome.OK
    wait: float = 0.0  # after it: the retry interval, or the person
    timed_out: bool = False


_TIME, _FAIL, _JITTER, _PAUSE, _FAIL_TIME = range(10, 15)  # salts
# A person's wait has a long tail, so a year is too tight. Floats hold 285 years to the microsecond.
_MAX_DRAWN = 100 * MAX_SECONDS


def interval(spec: NodeSpec, retries: int, scale: float) -> float:
    """The wait after `retries` earlier ones, without its jitter."""
    retry = spec.retry
    return float(round(ticks(retry.wait * scale) * retry.backoff**retries)) if retry else 0.0


def failure(spec: NodeSpec, retries: int, scale: float) -> tuple[Outcome, float]:
    """What a failed attempt leads to after `retries` earlier ones, and the wait without jitter."""
    if spec.retry and retries + 1 < spec.retry.attempts:
        return Outcome.RETRY, interval(spec, retries, scale)
    return Outcome.FATAL if spec.on_error == "stop" else Outcome.TOLERATED, 0.0


def _sample(time: Distribution, keys: Keys, scale: float) -> Floats:
    drawn = Sampler([time])(keys[:, None])[:, 0] * scale
    if drawn.max(initial=0) > _MAX_DRAWN:
        fix = "lower the p95 of its node, or 'scale'"
        raise InputError("a drawn pause or retry is over 100 years", fix)
    return np.rint(drawn * SECOND)


def draw(spec: NodeSpec, keys: Keys, time: Floats, scale: float) -> dict[int, list[Attempt]]:
    """The attempts of each instance that does not simply succeed. `time` is the first attempt's."""
    limit = np.inf if spec.timeout is None else ticks(spec.timeout * scale)
    most = spec.retry.attempts if spec.retry else 1
    attempts: dict[int, list[Attempt]] = {}
    if spec.pause:
        waits = _sample(spec.pause, randomness.derive(keys, _PAUSE), scale)
        pairs = zip(np.minimum(time, limit).tolist(), waits.tolist(), strict=True)
        attempts = {i: [Attempt(t, Outcome.PAUSED, wait)] for i, (t, wait) in enumerate(pairs)}

    trying = np.arange(len(keys))
    for number in range(most):
        own = randomness.derive(keys[trying], 100 + number)
        if number:
            time = _sample(spec.time, randomness.derive(own, _TIME), scale)
        failed = np.zeros(len(own), dtype=bool)
        if spec.fail:
            failed = (number < spec.fail.first) | (
                randomness.uniform(randomness.derive(own, _FAIL)) < spec.fail.chance
            )
            if spec.fail.time:
                failing = _sample(spec.fail.time, randomness.derive(own, _FAIL_TIME), scale)
                time = np.where(failed, failing, time)
        timed_out = time > limit
        failed |= timed_out
        outcome, rest = failure(spec, number, scale)
        wait = np.full(len(own), rest)
        if spec.retry and outcome == Outcome.RETRY:
            jitter = randomness.uniform(randomness.derive(own, _JITTER))
            wait += np.rint(jitter * ticks(spec.retry.jitter * scale))
        noted = failed | bool(number or spec.pause)
        columns = (trying, np.minimum(time, limit), failed, wait, timed_out)
        for i, took, bad, rest, late in zip(*(c[noted].tolist() for c in columns), strict=True):
            attempt = Attempt(took, outcome, rest, late) if bad else Attempt(took)
            attempts.setdefault(i, []).append(attempt)
        if not len(trying := trying[failed]):
            break
    return attempts
