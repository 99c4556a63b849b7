"""Sends seeded traffic through nginx while everything around it fails, and audits the result."""

import argparse
import asyncio
import itertools
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import uvloop

import plan
from audit import Reports, audit_metrics, audit_requests
from clients import send_all
from disturbances import CALM, KILLS, RELOADS, Disturbances
from gateway import WORKERS, Gateway, eventually
from ledger import Ledger
from upstream import Server

# New workers would hide a leak, so the last rounds keep theirs. The first of those warms them up.
ROUNDS = (KILLS, KILLS, RELOADS, CALM, CALM, CALM)
WARM_ROUND = ROUNDS.index(CALM)
MEMORY_SLACK_KIB = 1024
# A run that never met one of these proves less than it claims.
NEEDED_OUTCOMES = ("ok", "recovered", "exhausted", "not_idempotent", "declined", "client_closed",
                   "budget", "deadline", "down")


class Run:
    def __init__(self, options, directory):
        self._options = options
        self._rng = random.Random(options.seed)
        self._requests = plan.requests(options.seed)
        self._closing_ids = itertools.count(10**9)
        self._servers = {route: [Server() for _ in range(route.servers)] for route in plan.ROUTES}
        self._all_servers = list(itertools.chain(*self._servers.values()))
        self._gateway = Gateway(directory, self._servers)
        self._idle_descriptors = 0
        self._memory = []
        self._totals = Counter()
        self._outcomes = Counter()

    async def run(self):
        """Returns the ledger of the first round with a violation, or else of the last."""
        try:
            await self._start()
            for number, disturbances in enumerate(ROUNDS, 1):
                ledger = await self._round(disturbances)
                print(f"round {number}/{len(ROUNDS)}: {self._totals['requests']:,} requests, "
                      f"{self._gateway.descriptors()} descriptors, "
                      f"{self._memory[-1]:,} KiB per worker", flush=True)
                if ledger.violations:
                    return ledger
            await self._finish(ledger)
            return ledger
        finally:
            self._gateway.terminate()

    async def _start(self):
        for server in self._all_servers:
            await server.start()
        self._gateway.start(self._rng)
        await asyncio.sleep(1)
        self._idle_descriptors = self._gateway.descriptors()

    async def _round(self, kinds):
        gateway, ledger = self._gateway, Ledger()
        for server in self._all_servers:
            server.ledger = ledger
        before = await gateway.scrape()
        size = -(-self._options.requests // len(ROUNDS))
        disturbing = asyncio.create_task(
            Disturbances(gateway, self._servers, ledger, self._rng).spread(kinds, size))
        # On a fast machine the round grows, so that its last disturbances meet traffic too.
        await send_all(itertools.takewhile(
            lambda _: len(ledger.entries) < size or not disturbing.done(), self._requests),
            gateway, ledger)
        disturbed = await disturbing
        # A held upstream is only seen to be up again once a request has succeeded.
        await send_all((plan.Request(next(self._closing_ids), route) for route in plan.ROUTES),
                       gateway, ledger)

        await asyncio.sleep(0.3)
        ledger.require(await eventually(self._is_at_rest), "descriptors stay flat",
                       f"{gateway.descriptors()} open, {self._idle_descriptors} at the start")
        self._memory.append(gateway.worker_memory_kib())
        reports = Reports(gateway, ledger)
        audit_requests(ledger, reports)
        audit_metrics(ledger, reports, before, await gateway.scrape())
        self._tally(ledger, reports, disturbed)
        return ledger

    def _is_at_rest(self):
        for server in self._all_servers:
            server.drop_connections()
        return (len(self._gateway.workers()) == WORKERS
                and self._gateway.descriptors() <= self._idle_descriptors)

    async def _finish(self, ledger):
        growth = self._memory[-1] - self._memory[WARM_ROUND]
        ledger.require(self._options.sanitized or growth <= MEMORY_SLACK_KIB,
                       "memory stays flat", f"{growth} KiB more per worker")
        for outcome in NEEDED_OUTCOMES:
            ledger.require(self._outcomes[outcome], "the run meets every outcome", outcome)
        ledger.require(await self._gateway.quit(), "nginx quits gracefully", "it did not")
        Reports(self._gateway, ledger)  # leaked connections and memory are reported on exit

    def _tally(self, ledger, reports, disturbed):
        for entry in ledger.entries.values():
            request = entry.request
            self._totals.update({
                "requests": 1,
                "HTTP/2": request.http2,
                "unconfirmed writes": not request.replayable,
                "impatient clients": request.vanish is not plan.Vanish.NEVER,
                "arrivals": len(entry.arrivals),
                "retries": len(reports.retries.get(request.id, ())),
                "lost with a worker":
                    request.id not in reports.finished and ledger.lost_its_worker(entry),
            })
        self._totals.update(disturbed)
        self._outcomes.update(lines[0][0] for lines in reports.finished.values())

    def print_totals(self):
        for title, counts in (("traffic", self._totals), ("outcomes", self._outcomes)):
            print(f"{title}:", ", ".join(f"{name} {n:,}" for name, n in counts.most_common()))


def main():
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--short", dest="requests", action="store_const", const=30_000,
                        help="30,000 requests")
    parser.add_argument("--sanitized", action="store_true",
                        help="leave leaks to LeakSanitizer; ASan makes memory use meaningless")
    options = parser.parse_args()

    started = time.monotonic()
    uvloop.install()
    with tempfile.TemporaryDirectory(prefix="retry-chaos-") as directory:
        run = Run(options, Path(directory))
        violations = asyncio.run(run.run()).violations
    run.print_totals()
    for guarantee, evidence in violations.items():
        print(f"VIOLATED {len(evidence)} times: {guarantee}", *evidence[:3], sep="\n    ")
    print(f"chaos with seed {options.seed} {'FAILED' if violations else 'passed'} "
          f"in {time.monotonic() - started:.0f} s")
    return 1 if violations else 0


sys.exit(main())
