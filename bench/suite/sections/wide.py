"""The module beside stock nginx on other protocols, bodies and settings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from harness.metrics import Metrics

from ..driver import Load
from ..gateway import FAILOVER, RETRY, STOCK, scrape
from ..report import Effort, Table, Targets, figure, interleave, median
from ..upstream import Script
from ..workload import Workload, cpu_microseconds, instructions

TEN_MB = 10_000_000
PUT = "retry_methods PUT;"


@dataclass(frozen=True)
class Variant:
    name: str
    load: Load = Load(10_000)
    script: Script = Script()
    directives: str = ""
    protocol: str = "http"
    http2: bool = False
    workers: int = 1

    def workloads(self) -> list[Workload]:
        """Healthy without and with the module, then one 503 for nginx's failover and the module."""
        ours = RETRY.with_directives(self.directives)
        stock, module, failover = (
            Workload(
                replace(gateway, protocol=self.protocol, http2=self.http2, workers=self.workers),
                self.script,
                self.load,
                self.name,
            )
            for gateway in (STOCK, ours, FAILOVER)
        )
        return [stock, module, failover.failing_once(), module.failing_once()]


TWO_WORKERS = Variant("Two workers", workers=2)
VARIANTS = [
    Variant("No request id from the client", Load(10_000, header="")),
    Variant("JSON log", directives="retry_log retries.json;"),
    Variant("A variable in proxy_pass", protocol="variable"),
    Variant("proxy_cache, uncacheable replies", protocol="cache"),
    Variant("HTTP/2 clients", http2=True),
    Variant("TLS upstream", Load(5000), Script(protocol="https"), protocol="https"),
    Variant("FastCGI", Load(5000, connections=4), Script(protocol="fastcgi"), protocol="fastcgi"),
    Variant(
        "gRPC",
        Load(5000, body_bytes=5),
        directives="retry_methods POST; retry_request_buffering on;",
        protocol="grpc",
        http2=True,
    ),
    Variant("1 KB request body", Load(10_000, method="PUT", body_bytes=1000), directives=PUT),
    Variant(
        "10 MB request body",
        Load(30, connections=2, method="PUT", body_bytes=TEN_MB),
        directives=PUT,
    ),
    Variant("10 MB reply", Load(30, connections=2), Script(reply_bytes=TEN_MB)),
    TWO_WORKERS,
]


def miscounted_retries() -> int:
    workload = TWO_WORKERS.workloads()[-1]
    with workload.warmed_up() as server:

        def counted() -> int:
            return int(Metrics(scrape(server)).retries())

        before = counted()
        workload.send(server)
        return abs(counted() - before - workload.load.requests)


def compare(values: list[float], form: str) -> Iterator[str]:
    for stock, ours in (values[:2], values[2:]):
        yield figure(stock, form)
        change = figure(ours / stock - 1, " ({:+.1%})").replace("fails", "")
        yield figure(ours, form) + change


def run(effort: Effort) -> Iterator[Table]:
    columns = ["Traffic", "Healthy, nginx", "Healthy, module", "One 503, nginx", "One 503, module"]
    counts = Table("Other traffic: instructions per request", columns)
    times = Table("Other traffic: CPU µs per request", columns)
    variants = [variant for variant in VARIANTS if effort.wants(variant.name)]
    everything = (workload for variant in variants for workload in variant.workloads())
    samples = interleave(effort.pick(5, quick=1), everything, cpu_microseconds)
    for variant in variants:
        workloads = variant.workloads()
        times.add(variant.name, *compare([median(samples[w]) for w in workloads], "{:,.1f}"))
        if variant.workers == 1:
            counts.add(variant.name, *compare(list(map(instructions, workloads)), "{:,.0f}"))
    targets = Targets()
    targets.at_most("Retries miscounted, of 10,000", 0, miscounted_retries(), "{:.0f}")
    yield from (counts, times, targets)
