"""Instructions per request: what the module costs traffic that needs no retry."""

from collections.abc import Iterator
from dataclasses import replace

from ..gateway import (
    FAILOVER,
    HAPROXY,
    LUA_ERROR_PAGE,
    LUA_SUBREQUEST,
    RETRY,
    STOCK,
    Gateway,
)
from ..report import Effort, Table, Targets, figure
from ..workload import Workload, instructions

OFF = Gateway("module loaded, off everywhere", "module-off.conf")
OFF_HERE = Gateway("module loaded, on in another location", "module-off.conf", "retry on;")
TIMED = RETRY.with_directives("retry_try_timeout 1s;")

OURS = [
    RETRY,
    replace(RETRY.with_directives("retry_hedge on;"), name="this module, retry_hedge on"),
    replace(TIMED, name="this module, retry_try_timeout"),
]
PERCENT_ALLOWED = {OFF: 0.5, OFF_HERE: 0.5} | dict.fromkeys(OURS, 5.0)
PEERS = [FAILOVER, HAPROXY, LUA_ERROR_PAGE, LUA_SUBREQUEST]


def run(effort: Effort) -> Iterator[Table]:
    table = Table("Instructions per request", ["Gateway", "Healthy", "Against nginx", "One 503"])
    targets = Targets()
    stock = instructions(Workload(STOCK))
    table.add(STOCK.name, f"{stock:,.0f}", "", "")
    retrying = OURS + PEERS
    for gateway in [OFF, OFF_HERE, *retrying]:
        if not effort.wants(gateway.name):
            continue
        workload = Workload(gateway)
        healthy = instructions(workload)
        percent = (healthy / stock - 1) * 100
        retried = ""
        if gateway in retrying:
            retried = figure(instructions(workload.failing_once()), "{:,.0f}")
        table.add(gateway.name, f"{healthy:,.0f}", f"{percent:+.2f}%", retried)
        if gateway in PERCENT_ALLOWED:
            measure = f"Healthy request, {gateway.name}"
            targets.at_most(measure, PERCENT_ALLOWED[gateway], percent, "{:+.2f}%")
    yield from (table, targets)
