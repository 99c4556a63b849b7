"""Plays one outage against a gateway under open-loop load, and measures what came of it."""

import math
import random
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from .driver import Load, Request, driving
from .gateway import Gateway, start
from .process import sleep_until
from .upstream import Arrival, Script, State, serve

WORKERS = 2
PEAK_WINDOW = 0.1


@dataclass(frozen=True)
class Outage:
    """`before` seconds of traffic, `seconds` in `state`, then `after` seconds of traffic."""

    state: State
    seconds: float
    before: float = 5
    after: float = 3  # 0: the upstream never comes back
    servers: int = 1
    spared: int = 0  # of the servers
    script: Script = Script()
    load: Load = Load()


@dataclass(frozen=True)
class Run:
    began: float
    ended: float
    requests: list[Request]
    arrivals: list[Arrival]
    benchings: int

    def sent_since(self, moment: float) -> list[Request]:
        return [request for request in self.requests if moment <= request.due < self.ended]


def play(outage: Outage, gateway: Gateway, rate: int, seed: int = 0) -> Run:
    total = outage.before + outage.seconds + outage.after
    load = replace(outage.load, requests=round(total * rate), rate=rate)
    with ExitStack() as stack:
        upstreams = [
            stack.enter_context(serve(replace(outage.script, seed=seed * outage.servers + n)))
            for n in range(outage.servers)
        ]
        gateway = replace(gateway, workers=WORKERS, protocol=outage.script.protocol)
        server = stack.enter_context(start(gateway, *(upstream.port for upstream in upstreams)))
        driver = stack.enter_context(driving(server.port, load, processes=WORKERS))

        def switch(moment: float, state: State) -> float:
            sleep_until(moment)
            moment = time.monotonic()
            for upstream in upstreams[outage.spared:]:
                upstream.become(state)
            return moment

        between_requests = random.Random(seed).random() / rate
        began = switch(driver.start + outage.before - between_requests, outage.state)
        ended = switch(began + outage.seconds, State.UP) if outage.after else driver.last_due
        requests = driver.finish()
        arrivals = [arrival for upstream in upstreams for arrival in upstream.finish()]
        benchings = server.log().count("upstream server temporarily disabled")
    return Run(began, ended, requests, arrivals, benchings)


@dataclass(frozen=True)
class Result:
    """Measures over the runs of one scenario."""

    runs: Sequence[Run]

    def _everyone(self) -> list[Request]:
        return [request for run in self.runs for request in run.requests]

    def affected(self) -> list[Request]:
        return [request for run in self.runs for request in run.sent_since(run.began)]

    def failed(self) -> int:
        """Over the whole run, so that harm done after the outage counts too."""
        return sum(not request.succeeded for request in self._everyone())

    def failed_share(self) -> float:
        return self.failed() / len(self.affected())

    def load(self) -> float:
        """Attempts received for each request sent during the outage."""
        attempts = requests = 0
        for run in self.runs:
            numbers = {request.number for request in run.sent_since(run.began)}
            attempts += sum(arrival.request in numbers for arrival in run.arrivals)
            requests += len(numbers)
        return attempts / requests

    def repeats(self) -> int:
        return sum(len(run.arrivals) - len({a.request for a in run.arrivals}) for run in self.runs)

    def benchings(self) -> int:
        return sum(run.benchings for run in self.runs)

    def p99_ms(self) -> float:
        seconds = sorted(request.seconds for request in self.affected())
        return seconds[math.ceil(len(seconds) * 0.99) - 1] * 1000

    def peak_rate(self) -> float:
        """Attempts a second in the upstream's busiest window after its return."""
        windows = (
            per_window((arrival.time for arrival in run.arrivals), run.ended) for run in self.runs
        )
        return max(rate for rates in windows for window, rate in rates.items() if window >= 0)


def per_window(times: Iterable[float], origin: float) -> dict[int, float]:
    counts = Counter(math.floor((moment - origin) / PEAK_WINDOW) for moment in times)
    return {window: count / PEAK_WINDOW for window, count in counts.items()}
