"""What it costs one worker to hold 10,000 requests, and to let them go."""

import time
from collections.abc import Iterator

from ..driver import Load, driving
from ..gateway import RETRY, start
from ..process import sleep_until
from ..report import Effort, Table
from ..upstream import Script, State, serve

REQUESTS = 10_000
QUIET_SECONDS = 2


def run(effort: Effort) -> Iterator[Table]:
    gateway = RETRY.with_directives(f"retry_hold on queue={REQUESTS}; retry_timeout 30s;")
    with serve(Script()) as upstream, start(gateway, upstream.port) as server:
        upstream.become(State.UNAVAILABLE)
        empty_kib, started = server.resident_kib(), server.cpu_seconds()
        with driving(server.port, Load(REQUESTS, rate=5000)) as driver:
            sleep_until(driver.last_due + 0.5)
            full_kib, filled = server.resident_kib(), server.cpu_seconds()
            time.sleep(QUIET_SECONDS)
            waited, back = server.cpu_seconds(), time.monotonic()
            upstream.become(State.UP)
            requests = driver.finish()
        released = server.cpu_seconds()

    table = Table(f"Holding {REQUESTS:,} requests in one worker", ["Measure", "Measured"])
    table.add("Memory per request", f"{(full_kib - empty_kib) / REQUESTS:.1f} KiB")
    table.add("CPU to accept and hold one", f"{(filled - started) * 1e6 / REQUESTS:.0f} µs")
    table.add("CPU while all wait", f"{(waited - filled) / QUIET_SECONDS:.2%} of a core")
    table.add("CPU to release and serve one", f"{(released - waited) * 1e6 / REQUESTS:.0f} µs")
    last_answer = max(request.answered for request in requests)
    table.add("From the upstream's return to the last answer", f"{last_answer - back:.2f} s")
    table.add("Succeeded", f"{sum(request.succeeded for request in requests):,}")
    yield table
