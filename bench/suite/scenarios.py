"""Outages that the module plays alone, at several rates, and the limits for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .driver import Load
from .outage import Outage, Result
from .upstream import Script, State

LOW_RATE = 5


class Limit(NamedTuple):
    measure: Callable[[Result], float]
    most: float
    form: str


@dataclass(frozen=True)
class Scenario:
    name: str
    outage: Outage
    directives: str
    limits: Sequence[Limit]


NO_FAILURE = Limit(Result.failed, 0, "{:,.0f} failed")
ONCE = Limit(Result.repeats, 0, "{:.0f} arrived twice")


def failing_at_most(share: float) -> Limit:
    return Limit(Result.failed_share, share, "{:.2%} failed")


def load_at_most(factor: float) -> Limit:
    return Limit(Result.load, factor, "load {:.3f}×")


POSTS = Load(method="POST", body_bytes=100)

BLIP = Outage(State.UNAVAILABLE, 0.3, after=1)
RESTART = Outage(State.UNAVAILABLE, 3, before=2)
REFUSED_RESTART = replace(RESTART, state=State.REFUSING)
PHP_RESTART = replace(REFUSED_RESTART, script=Script(protocol="fastcgi"))
ONE_OF_TWO = Outage(State.UNAVAILABLE, 8, before=2, after=0, servers=2, spared=1)
STEADY = Outage(State.UP, 10, before=0, after=0)

RESTART_LIMITS = [failing_at_most(0.001), load_at_most(1.05)]
WRITE_LIMITS = [failing_at_most(0.002), ONCE]

SCENARIOS = [
    Scenario("300 ms of 503", BLIP, "", [NO_FAILURE]),
    Scenario("300 ms refused", replace(BLIP, state=State.REFUSING), "", [NO_FAILURE]),
    Scenario("One of two servers answers 503", ONE_OF_TWO, "", [NO_FAILURE]),
    Scenario(
        "One of two answers 503 as nginx starts",
        replace(ONE_OF_TWO, before=0, seconds=2),
        "",
        [NO_FAILURE],
    ),
    Scenario(
        "3 s of 503, five servers",
        replace(RESTART, servers=5),
        "retry_hold on;",
        [failing_at_most(0.001)],
    ),
    Scenario("php-fpm stopped for 3 s", PHP_RESTART, "", RESTART_LIMITS),
    Scenario("php-fpm stopped for 3 s, POSTs", replace(PHP_RESTART, load=POSTS), "", WRITE_LIMITS),
    Scenario(
        "2% of attempts stall for 1 s",
        replace(STEADY, servers=2, script=Script(stall_share=0.02)),
        "retry_try_timeout 50ms; retry_backoff base=1ms;",
        [Limit(Result.p99_ms, 55, "p99 {:.1f} ms"), Limit(Result.benchings, 0, "{:.0f} benched")],
    ),
]
