"""The outages that the module must ride out, and the limits that it must keep in each."""

import math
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
    low_rate_directives: str = ""  # for a second row, where the defaults assume more traffic


NO_FAILURE = Limit(Result.failed, 0, "{:,.0f} failed")
ONCE = Limit(Result.repeats, 0, "{:.0f} arrived twice")


def failing_at_most(share: float) -> Limit:
    return Limit(Result.failed_share, share, "{:.2%} failed")


def load_at_most(factor: float) -> Limit:
    return Limit(Result.load, factor, "load {:.3f}×")


def steady_load_at_most(factor: float) -> Limit:
    return Limit(Result.steady_load, factor, "steady load {:.3f}×")


def answered_within(milliseconds: float) -> Limit:
    return Limit(Result.slowest_ms, milliseconds, "slowest {:,.0f} ms")


HOLD = "retry_hold on;"
SLOW_HOLD = "retry_hold on failures=1; retry_backoff base=1s;"
POSTS = Load(method="POST", body_bytes=100)

BLIP = Outage(State.UNAVAILABLE, 0.3, after=1)
RESTART = Outage(State.UNAVAILABLE, 3, before=2)
REFUSED_RESTART = replace(RESTART, state=State.REFUSING)
PHP_RESTART = replace(REFUSED_RESTART, script=Script(protocol="fastcgi"))
LASTING = Outage(State.UNAVAILABLE, 20, after=0)
ONE_OF_TWO = replace(LASTING, before=2, seconds=8, servers=2, spared=1)
STEADY = Outage(State.UP, 10, before=0, after=0)

RESTART_LIMITS = [failing_at_most(0.001), load_at_most(1.05)]
WRITE_LIMITS = [failing_at_most(0.002), ONCE]
# Two probes, and 50 ms for the release after them.
BROKEN_URL_LIMITS = [NO_FAILURE, answered_within(250)]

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
        "Lasting 503",
        LASTING,
        "",
        [load_at_most(1.25), steady_load_at_most(1.25)],
        "retry_budget 20% min=0;",
    ),
    Scenario("3 s of 503", RESTART, HOLD, RESTART_LIMITS, SLOW_HOLD),
    Scenario(
        "3 s of 503, five servers", replace(RESTART, servers=5), HOLD, RESTART_LIMITS, SLOW_HOLD
    ),
    Scenario("3 s refused, POSTs", replace(REFUSED_RESTART, load=POSTS), HOLD, WRITE_LIMITS),
    Scenario("php-fpm stopped for 3 s", PHP_RESTART, HOLD, RESTART_LIMITS),
    Scenario(
        "php-fpm stopped for 3 s, POSTs", replace(PHP_RESTART, load=POSTS), HOLD, WRITE_LIMITS
    ),
    Scenario(
        "Lasting 503",
        replace(LASTING, before=2),
        HOLD,
        # retry_timeout, and 50 ms for the answer to reach the client.
        [load_at_most(0.05), steady_load_at_most(0.05), answered_within(5050)],
        "retry_hold on failures=1; retry_backoff base=5s max=5s;",
    ),
    *(
        Scenario(
            f"{share:.0%} of requests for a broken URL",
            replace(STEADY, load=Load(broken_share=share)),
            HOLD,
            BROKEN_URL_LIMITS,
        )
        for share in (0.1, 0.5)
    ),
    Scenario(
        "50% of requests for a broken URL, POSTs",
        replace(STEADY, load=replace(POSTS, broken_share=0.5)),
        HOLD,
        BROKEN_URL_LIMITS,
    ),
    Scenario(
        "50% of requests for broken URLs, all different",
        replace(STEADY, load=Load(broken_share=0.5, broken_prefix="/broken/")),
        HOLD,
        [NO_FAILURE, answered_within(math.inf)],
    ),
    Scenario(
        "2% of attempts stall for 1 s",
        replace(STEADY, servers=2, script=Script(stall_share=0.02)),
        "retry_try_timeout 50ms; retry_backoff base=1ms;",
        [Limit(Result.p99_ms, 55, "p99 {:.1f} ms"), Limit(Result.benchings, 0, "{:.0f} benched")],
    ),
]
