"""The attempts of a node that can fail, time out or pause, drawn before the run."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stepgap.columns import SECOND, Floats, Keys, ticks
from stepgap.errors import InputError
from stepgap.scenario import dice
from stepgap.scenario.distributions import Distribution, Sampler
from stepgap.scenario.schema import NodeSpec
from stepgap.scenario.values import MAX_SECONDS


class Outcome(IntEnum):
    OK = 0
    TOLERATED = 1  # failed for good, and `on_error` lets the run go on
    RETRY = 2  # failed, with an attempt to come
    PAUSED = 3
    CANCELLED = 4  # cut short by another node's failure
    FATAL = 5  # failed for good, and fails the run
    LOST = 6  # cut short by a crash


COMPLETES = int(Outcome.TOLERATED)  # the worst that does, as a plain number for hot loops


class Attempt(NamedTuple):
    time: float
    outcome: Outcome = Outcome.OK
    wait: float = 0.0  # after it: the retry interval, or the person
    timed_out: bool = False


_TIME, _FAIL, _JITTER, _PAUSE = range(10, 14)  # salts
# A person's wait has a long tail, so a year is too tight. Floats hold 285 years to the microsecond.
_MAX_DRAWN = 100 * MAX_SECONDS


def interval(spec: NodeSpec, retries: int, scale: float) -> float:
    """The wait after `retries` earlier ones, without its jitter."""
    retry = spec.retry
    return float(round(ticks(retry.wait * scale) * retry.backoff**retries)) if retry else 0.0


def expected(spec: NodeSpec) -> float:
    """How many attempts the node makes, on average."""
    if not spec.retry:
        return 1
    most = spec.retry.attempts
    doomed, chance = (min(spec.fail.first, most), spec.fail.chance) if spec.fail else (0, 0.0)
    late = spec.time.chance_above(spec.timeout) if spec.timeout else 0
    fails = 1 - (1 - chance) * (1 - late)
    return most if fails == 1 else doomed + (1 - fails ** (most - doomed)) / (1 - fails)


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
        waits = _sample(spec.pause, dice.derive(keys, _PAUSE), scale)
        pairs = zip(np.minimum(time, limit).tolist(), waits.tolist(), strict=True)
        attempts = {i: [Attempt(t, Outcome.PAUSED, wait)] for i, (t, wait) in enumerate(pairs)}

    trying = np.arange(len(keys))
    for number in range(most):
        own = dice.derive(keys[trying], 100 + number)
        if number:
            time = _sample(spec.time, dice.derive(own, _TIME), scale)
        timed_out = time > limit
        failed = timed_out.copy()
        if spec.fail:
            failed |= (number < spec.fail.first) | (
                dice.uniform(dice.derive(own, _FAIL)) < spec.fail.chance
            )
        outcome, wait = (
            Outcome.FATAL if spec.on_error == "stop" else Outcome.TOLERATED,
            np.zeros(len(own)),
        )
        if spec.retry and number + 1 < most:
            jitter = dice.uniform(dice.derive(own, _JITTER)) * ticks(spec.retry.jitter * scale)
            outcome, wait = Outcome.RETRY, interval(spec, number, scale) + np.rint(jitter)
        noted = failed | bool(number or spec.pause)
        columns = (trying, np.minimum(time, limit), failed, wait, timed_out)
        for i, took, bad, rest, late in zip(*(c[noted].tolist() for c in columns), strict=True):
            attempt = Attempt(took, outcome, rest, late) if bad else Attempt(took)
            attempts.setdefault(i, []).append(attempt)
        if not len(trying := trying[failed]):
            break
    return attempts
