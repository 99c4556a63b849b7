"""Restarts that no client should notice."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..upstream import State
from . import measures
from .contenders import ANNOUNCED, HOLD, RETRY, STOCK
from .measures import Measure, after_reload, everyone, meanwhile
from .record import Record
from .row import Goal, Row
from .scene import Deploys, Group, Name, Scene, Server, Traffic, app, outage

START, SECONDS = 1, 3
BACK = START + SECONDS
RATES = (0.5, 5, 500, 5000)
BUSY_RATE = 500
GRACEFUL_RESTARTS = 20

ONE_REQUEST = Traffic(1, start=START + 0.03, stop=START + 0.05, even=True)
RESTARTING = Server(outage(State.REFUSING, START, SECONDS))
STOPPING = Server(outage(State.REFUSING, START))
NONE_LOST = Goal(measures.lost(measures.into_outage(0)), most=0)
LOST_AFTERWARDS = Goal(measures.lost(measures.after_outage(0), "lost afterwards"))
NEARLY_ALL_SERVED = Goal(measures.served(meanwhile), least=0.999)


def at_each_rate(
    name: str, situation: str, groups: Mapping[str, Group], posts: float = 0.3
) -> Iterator[Row]:
    """Without goals yet."""
    alone = replace(ONE_REQUEST, posts=posts)
    yield Row(f"{name}-once", f"{situation}; one request", Scene(BACK + 1, groups, (alone,)), [])
    for rate in RATES:
        scene = Scene(BACK + 4, groups, (Traffic(rate, posts=posts, even=True),))
        if rate >= BUSY_RATE:
            scene = replace(scene, workers=2, connections=19_000, keep_alive=True)
        yield Row(f"{name}-{rate}", f"{situation}; {rate:,}/s", scene, [])


def unreachable(name: str, situation: str, group: Group, extra_ms: int) -> Iterator[Row]:
    for row in at_each_rate(name, situation, {"app": group}):
        goals = [NEARLY_ALL_SERVED, Goal(measures.WAIT_BEYOND_OUTAGE, most=extra_ms)]
        if row.scene.rate >= BUSY_RATE:
            goals.append(Goal(measures.PEAK, most=2.2))
        yield replace(row, goals=[*goals, LOST_AFTERWARDS])


def unavailable() -> Iterator[Row]:
    groups = app(Server(outage(State.UNAVAILABLE, START, SECONDS)))
    for row in at_each_rate("503", "3 s of 503, GETs", groups, posts=0):
        load = Goal(measures.load(meanwhile))
        if row.scene.rate >= BUSY_RATE:
            load = replace(load, most=1.1)
        yield replace(row, goals=[NEARLY_ALL_SERVED, load, LOST_AFTERWARDS], judged=[HOLD])


def one_comes_back(servers: int) -> Row:
    back = Server(outage(State.REFUSING, START, 1))
    others = [STOPPING] * (servers - 1)
    # In the middle, where a walk from neither end meets it early.
    others.insert(servers // 2, back)
    return Row(
        f"one-of-{servers}",
        f"{servers} servers stop, and one is back 1 s later",
        Scene(5, app(*others), (Traffic(20, even=True),)),
        [NONE_LOST],
    )


def _restarts_under_load(record: Record) -> float:
    return sum(state is State.UP and at < record.requests[-1].due for at, state in record.changes)


def graceful(program: str, seconds: float) -> Iterator[Row]:
    """`seconds` must be enough for all the restarts."""
    waited = Measure("waited {:,.0f}", lambda record: record.log.count("waited "))
    for name, script, servers, situation in (
        ("deploy", "deploy.sh", 1, "graceful restarts of"),
        ("rolling", "deploy-rolling.sh", 2, "graceful restarts, in turn, of two servers of"),
    ):
        deploys = Deploys(program, script, servers, GRACEFUL_RESTARTS)
        yield Row(
            f"{name}-{program}",
            f"{GRACEFUL_RESTARTS} {situation} {program}; 200/s, two workers",
            Scene(seconds, {}, (Traffic(200),), workers=2, connections=4096, deploys=deploys),
            [
                Goal(Measure("restarts {:.0f}", _restarts_under_load), least=GRACEFUL_RESTARTS),
                Goal(measures.lost(), most=0),
                Goal(measures.failed(measures.posts(everyone), "POSTs lost")),
                Goal(waited, most=0) if servers > 1 else Goal(waited),
                Goal(measures.slowest()),
            ],
            contenders=(STOCK, RETRY, ANNOUNCED),
            judged=[ANNOUNCED],
        )


ROWS = [
    *unreachable("refused", "Refused for 3 s", Group((RESTARTING,)), extra_ms=500),
    *unreachable(
        "vanished",
        "The server and its name vanish for 3 s",
        Group((RESTARTING,), name=Name(ttl=0, timeline={START: None, BACK: 0})),
        extra_ms=1500,
    ),
    *unreachable(
        "moved",
        "The name moves after 3 s, with 10 minutes of TTL left",
        Group(
            (STOPPING, Server(outage(State.REFUSING, 0, BACK))),
            name=Name(ttl=600, timeline={BACK: 1}),
        ),
        extra_ms=1500,
    ),
    Row(
        "dead-host",
        "A dead run-time host beside one that has blips",
        Scene(
            14,
            {
                "app": Group(
                    (Server({
                        at: state
                        for start in (6, 8, 10, 12)
                        for at, state in outage(State.UNAVAILABLE, start, 0.2).items()
                    }),),
                    name=Name(ttl=600),
                ),
                "dead": Group((STOPPING,), name=Name(ttl=600)),
            },
            (Traffic(20, posts=0, even=True), Traffic(80, "/dead/", good=False)),
        ),
        [Goal(measures.lost(), most=0)],
    ),
    Row(
        "fifth-server",
        "Four of five servers stop, and the fifth listens 200 ms later; one request",
        Scene(
            2,
            app(*[STOPPING] * 4, Server(outage(State.REFUSING, 0, START + 0.2))),
            (ONE_REQUEST,),
        ),
        [NONE_LOST],
    ),
    one_comes_back(20),
    one_comes_back(200),
    Row(
        "slow-release",
        "70/s, replies take 3 s, an 8 s restart, `retry_timeout 15s`, two workers",
        Scene(
            20,
            app(Server(outage(State.REFUSING, 2, 8))),
            (Traffic(70, milliseconds=3000, even=True),),
            module="retry_timeout 15s;",
            workers=2,
            patience=20,
        ),
        [
            Goal(measures.INTERNAL_ERRORS, most=0),
            Goal(measures.ALERTS, most=0),
            Goal(measures.served(meanwhile)),
        ],
    ),
    Row(
        "repointed",
        "A reload repoints a held upstream",
        Scene(9, {"app": Group((STOPPING, Server()), reload_at=3)}, (Traffic(100, even=True),)),
        [
            Goal(measures.REFUSALS_AFTER_RELOAD),
            # One probe per 100 ms, and some room for retries that were under way.
            Goal(measures.PROBES_AFTER_RELOAD, most=15),
            Goal(measures.lost(after_reload, "new requests lost"), most=0),
            Goal(measures.slowest(after_reload, "slowest new request"), most=100),
        ],
    ),
    *unavailable(),
    *graceful("php-fpm", 12),
    *graceful("gunicorn", 40),
]
