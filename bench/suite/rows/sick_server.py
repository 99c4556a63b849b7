"""One server of three is sick, and the gateway should get around it."""

from collections.abc import Sequence
from dataclasses import replace

from ..upstream import Script, State
from . import measures
from .contenders import CADDY, HAPROXY, RETRY, STOCK, TUNED, TUNED_RETRY
from .measures import gets, meanwhile, posts
from .row import Goal, Row
from .scene import Scene, Server, Traffic, app, outage

# The healthy seconds before give the usual times.
START, SECONDS = 4, 20
RIVALS = (TUNED, HAPROXY, CADDY)

FAILING = Server(outage(State.UNAVAILABLE, START))
FROZEN = Server(outage(State.FROZEN, START))
FEW_FAIL = [
    Goal(measures.failed(posts(meanwhile), "POSTs failed"), most=0.005),
    Goal(measures.lost(gets(meanwhile), "GETs lost"), most=0),
    Goal(measures.P99_OVER_HEALTHY, most=5),
]


def scene(*servers: Server) -> Scene:
    # Enough connections for every request that a frozen server keeps.
    traffic = (Traffic(300, even=True),)
    return Scene(START + SECONDS, app(*servers), traffic, connections=8192, patience=4)


def one_of_three(sick: Server) -> Scene:
    return scene(sick, Server(), Server())


def row(name: str, situation: str, played: Scene, goals: Sequence[Goal]) -> Row:
    goals = [*goals, Goal(measures.lost())]
    contenders = (STOCK, RETRY, TUNED, TUNED_RETRY, HAPROXY, CADDY)
    return Row(name, situation, played, goals, contenders, (RETRY, TUNED_RETRY), RIVALS)


ROWS = [
    row("sick-503", "It answers 503", one_of_three(FAILING), FEW_FAIL),
    row(
        "sick-hint",
        "It answers 503 with `Retry-After: 30`",
        one_of_three(replace(FAILING, script=Script(retry_after=30))),
        FEW_FAIL,
    ),
    row(
        "sick-frozen",
        "It freezes; 60 s timeouts",
        one_of_three(FROZEN),
        [Goal(measures.hung(meanwhile), most=0.025)],
    ),
    row(
        "sick-frozen-timeouts",
        "It freezes; a 2 s read timeout, and `retry_try_timeout 1s`",
        replace(one_of_three(FROZEN), read_timeout=2, module="retry_try_timeout 1s;"),
        [Goal(measures.lost(posts(measures.everyone), "POSTs lost"), most=0, beside_stock=True)],
    ),
    row(
        "sick-syns",
        "It drops SYNs",
        one_of_three(Server(outage(State.DROPPING_SYNS, START))),
        [
            Goal(measures.failed(meanwhile, "failed"), most=0),
            Goal(measures.slowest(meanwhile), most=1500),
        ],
    ),
    row(
        "sick-backup",
        "All four answer 503, and a `backup` is healthy",
        scene(*[FAILING] * 4, Server(backup=True)),
        [Goal(measures.served(gets(meanwhile), "GETs served"), least=0.99)],
    ),
    row(
        "sick-recovers",
        "It answers 503 for 33 s, and recovers",
        replace(one_of_three(Server(outage(State.UNAVAILABLE, 1, 33))), seconds=76),
        [Goal(measures.BACK_IN_USE, most=30)],
    ),
]
