"""The clients: our own driver for HTTP/1.1, and h2load for HTTP/2."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from .process import scratch, tool

REQUEST_ID = "X-Request-ID: 4bf92f3577b34da6a3ce929d0e0e4736"


class Request(NamedTuple):
    number: int  # ends its URL, and so names it at the upstream
    broken: bool
    due: float
    answered: float
    status: int

    @property
    def succeeded(self) -> bool:
        return self.status == 200

    @property
    def seconds(self) -> float:
        return self.answered - self.due


@dataclass(frozen=True)
class Load:
    requests: int = 0
    rate: float = 0  # an open loop, evenly spaced; 0 is a closed loop over `connections`
    connections: int = 64
    method: str = "GET"
    header: str = REQUEST_ID
    body_bytes: int = 0
    broken_share: float = 0  # of the requests, for a URL that always fails
    broken_prefix: str = "/broken?"  # "/broken/" gives each of them a path of its own
    seed: int = 0


@dataclass(frozen=True)
class Driver:
    start: float
    last_due: float
    outputs: dict["subprocess.Popen[bytes]", Path]

    def finish(self) -> list[Request]:
        if any(process.wait() != 0 for process in self.outputs):
            raise RuntimeError("the load driver failed")
        lines = (line for path in self.outputs.values() for line in path.read_text().splitlines())
        return [
            Request(int(number), broken == "1", float(due), float(answered), int(status))
            for number, broken, due, answered, status in map(str.split, lines)
        ]


@contextmanager
def driving(port: int, load: Load, processes: int = 1) -> Iterator[Driver]:
    """Several processes take turns in an open loop, to have more descriptors between them."""
    gap = 1 / load.rate if load.rate else 0
    start = time.monotonic() + (0.05 if load.rate else 0)
    driver = Driver(start, start + load.requests * gap, {})
    share = load.requests // processes
    with scratch() as directory:
        try:
            for n in range(processes):
                options = asdict(load) | {
                    "port": port,
                    "requests": share,
                    "first": n * share,
                    "rate": load.rate / processes,
                    "seed": load.seed * processes + n,
                    "start": start + n * gap,
                    "deadline": driver.last_due + 120,
                }
                with open(directory / str(n), "wb") as output:
                    process = subprocess.Popen(tool("driver", options), stdout=output)
                driver.outputs[process] = directory / str(n)
            yield driver
        finally:
            for process in driver.outputs:
                process.kill()
                process.wait()


def all_succeed(port: int, load: Load) -> bool:
    with driving(port, load) as driver:
        return sum(request.succeeded for request in driver.finish()) == load.requests


def all_succeed_over_http2(port: int, load: Load) -> bool:
    """One connection, with a stream where the load asks for a connection."""
    with scratch() as directory:
        uris = "".join(f"http://127.0.0.1:{port}/{n}\n" for n in range(load.requests))
        (directory / "uris").write_text(uris)
        command = ["h2load", f"-n{load.requests}", f"-m{load.connections}", "-iuris", "-N120"]
        command += ["-H", load.header]
        if load.body_bytes:
            (directory / "body").write_bytes(bytes(load.body_bytes))
            command += ["-dbody"]
        report = subprocess.check_output(command, cwd=directory, text=True)
    return f"status codes: {load.requests} 2xx" in report
