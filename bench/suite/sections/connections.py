"""New upstream connections for each retried 503."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..driver import Load, all_succeed
from ..gateway import OTHER_COMMANDS, RETRY, RETRYING, Gateway, start
from ..report import Effort, Table, Targets, figure, progress
from ..upstream import Script, serve

BODIES = ["sized", "chunked", "empty", "late"]
REQUESTS = 25


def per_retry(gateway: Gateway, body: str) -> float:
    """One request at a time needs one connection. The wait outlasts a late body."""
    script = Script(failures=1, error_body=body, protocol=gateway.protocol)
    with serve(script) as upstream, start(gateway.with_delay(20), upstream.port) as server:
        if not all_succeed(server.port, Load(REQUESTS, connections=1)):
            return math.nan
        return (len({arrival.connection for arrival in upstream.finish()}) - 1) / REQUESTS


def run(effort: Effort) -> Iterator[Table]:
    table = Table("New upstream connections per retried 503, by its body", ["Gateway", *BODIES])
    targets = Targets()
    over_tls = [
        replace(gateway, name=f"{gateway.name}, TLS", protocol="https")
        for gateway in RETRYING
        if gateway.template not in OTHER_COMMANDS
    ]
    for gateway in RETRYING + over_tls:
        if effort.wants(gateway.name):
            progress(gateway.name)
            counts = [per_retry(gateway, body) for body in BODIES]
            table.add(gateway.name, *(figure(count, "{:.2g}") for count in counts))
            if gateway.template == RETRY.template:
                targets.at_most(f"New connections, {gateway.name}", 0, sum(counts), "{:.2g}")
    yield from (table, targets)
