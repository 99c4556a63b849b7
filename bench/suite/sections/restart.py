"""A 3 s restart for every gateway, each set up to outlast it, with a plot."""

from collections.abc import Iterator
from dataclasses import replace

from ..gateway import CADDY, FAILOVER, HAPROXY, HOLD, LUA_ERROR_PAGE, TRAEFIK
from ..outage import Result, play
from ..places import OUTPUT
from ..plot import draw
from ..report import Effort, Table, progress
from ..scenarios import REFUSED_RESTART, RESTART

RATE = 500
LUA = replace(LUA_ERROR_PAGE, name="Lua, 7 retries", retries=7)
OURS = replace(HOLD, name="this module, retry_hold on")
PLOTTED = [FAILOVER, LUA, OURS]
OTHERS = [
    replace(HAPROXY, name="HAProxy, 7 retries", retries=7, refusal_delay_ms=1000),
    replace(CADDY, name="Caddy, 7 retries", retries=7, refusal_delay_ms=1000),
    *(replace(peer, name="Traefik, 7 retries", retries=7, delay_ms=500) for peer in TRAEFIK),
]


def run(effort: Effort) -> Iterator[Table]:
    columns = ["Gateway", "503: succeed", "503: load", "503: p99 ms"]
    columns += ["Refused: succeed", "Refused: p99 ms"]
    table = Table(f"A 3 s restart at {RATE} GETs a second", columns)
    plotted = {}
    for gateway in PLOTTED + ([] if effort.quick else OTHERS):
        progress(gateway.name)
        unavailable = Result([play(replace(RESTART, before=1, after=4), gateway, RATE)])
        refused = Result([play(replace(REFUSED_RESTART, before=1, after=1), gateway, RATE)])
        table.add(
            gateway.name,
            successes(unavailable),
            f"{unavailable.load():.2f}×",
            f"{unavailable.p99_ms():,.0f}",
            successes(refused),
            f"{refused.p99_ms():,.0f}",
        )
        if gateway in PLOTTED:
            plotted[gateway.name] = unavailable.runs[0]
    draw(plotted, OUTPUT / "restart.png")
    yield table


def successes(result: Result) -> str:
    affected = result.affected()
    return f"{sum(request.succeeded for request in affected) / len(affected):.1%}"
