"""How start-up, a scrape and a request grow with the number of upstreams."""

import time
from collections.abc import Iterator
from dataclasses import replace

from harness.nginx import check_configuration
from harness.ports import Port

from ..driver import Load, driving
from ..gateway import RETRY, STOCK, Gateway, configure, scrape, start
from ..process import scratch, sleep_until
from ..report import Effort, Table, Targets, interleave, median, progress, spread
from ..upstream import Script, serve
from ..workload import Workload, instructions

COUNTS = [10, 1000, 10_000]
BYSTANDER_RATE = 2000


def check_milliseconds(gateway: Gateway) -> float:
    with scratch() as directory, Port() as port, Port() as server:
        configure(gateway, directory, port.number, [server.number])
        started = time.monotonic()
        check_configuration(directory).check_returncode()
        return (time.monotonic() - started) * 1000


def scrapes(gateway: Gateway, rounds: int) -> tuple[int, list[float], list[float]]:
    """Its size, then for each scrape its time and the longest that another request took."""
    times, stalls = [], []
    with serve(Script()) as upstream, start(gateway, upstream.port) as server:
        for _ in range(rounds):
            started = time.monotonic()
            size = len(scrape(server))
            times.append((time.monotonic() - started) * 1000)
            seconds = 0.05 + 2 * times[-1] / 1000
            load = Load(int(seconds * BYSTANDER_RATE), BYSTANDER_RATE)
            with driving(server.port, load) as driver:
                sleep_until(driver.start + 0.02)
                scrape(server)
                stalls.append(max(request.seconds for request in driver.finish()) * 1000)
    return size, times, stalls


def run(effort: Effort) -> Iterator[Table]:
    columns = ["Upstreams", "`nginx -t` ms, no module", "`nginx -t` ms", "Scrape KiB", "Scrape ms"]
    table = Table("Many upstreams", [*columns, "Longest stall ms", "Instructions added"])
    rounds = effort.pick(7, quick=2)
    scrape_time, added = {}, {}
    for count in COUNTS:
        progress(f"{count:,} upstreams")
        stock, ours = (replace(gateway, upstreams=count) for gateway in (STOCK, RETRY))
        checks = interleave(rounds, (stock, ours), check_milliseconds)
        size, times, stalls = scrapes(ours, rounds)
        scrape_time[count] = median(times) / count
        name = f"{count} upstreams"
        added[count] = instructions(Workload(ours, name=name))
        added[count] -= instructions(Workload(stock, name=name))
        table.add(
            f"{count:,}",
            *map(spread, checks.values()),
            f"{size / 1024:,.0f}",
            spread(times),
            spread(stalls),
            f"{added[count]:,.0f}",
        )

    few, some, many = COUNTS
    targets = Targets()
    measure = f"Scrape time per upstream, {many:,} against {some:,}"
    targets.at_most(measure, 1.5, scrape_time[many] / scrape_time[some], "{:.2f}×")
    measure = f"`nginx -t` with {many:,} upstreams, against no module"
    targets.at_most(measure, 1.5, median(checks[ours]) / median(checks[stock]), "{:.2f}×")
    measure = f"Instructions added to a request, {many:,} upstreams against {few}"
    targets.at_most(measure, 1.1, added[many] / added[few], "{:.2f}×")
    yield from (table, targets)
