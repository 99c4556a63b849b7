"""Preparing and observing the benchmark's processes."""

import os
import resource
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import jinja2

from harness.ports import Port
from harness.process import Process
from harness.waiting import eventually

from .places import OUTPUT, PEERS

# Valgrind, or 50,000 requests, can take this many seconds.
PATIENCE = 120
DESCRIPTOR_LIMIT = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], 65536)

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(PEERS),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="retry-bench-") as directory:
        yield Path(directory)


def render(template: str, target: Path, /, **values: object) -> str:
    target.write_text(_templates.get_template(f"{template}.j2").render(values) + "\n")
    return str(target)


def tool(name: str, options: Mapping[str, object]) -> list[str]:
    return [str(OUTPUT / f"bench_{name}"), *(f"{key}={value}" for key, value in options.items())]


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.monotonic()))


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Processes started inside stay on one core."""
    allowed = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {allowed[core % len(allowed)]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Server:
    """A process that listens on a port, with its children."""

    def __init__(self, process: Process, port: Port) -> None:
        process.wait_for_port(port, PATIENCE)
        self.process = process
        self.port = port.number

    def wait_until_idle(self) -> None:
        def idle() -> bool:
            before = self.cpu_seconds()
            time.sleep(0.05)
            return self.cpu_seconds() - before < 0.0005

        eventually(idle, "an idle server", PATIENCE)

    def log(self) -> str:
        logs = self.process.directory.glob("*.log")
        return "".join(log.read_text(errors="replace") for log in logs)

    def processes(self) -> list[Path]:
        return [Path(f"/proc/{member.pid}") for member in self.process.family()]

    def cpu_seconds(self) -> float:
        """User and system time; schedstat has it to the nanosecond."""
        stats = (stat for process in self.processes() for stat in process.glob("task/*/schedstat"))
        return sum(int(stat.read_text().split()[0]) for stat in stats) / 1e9

    def resident_kib(self) -> int:
        """Anonymous memory only: pages of code that a first retry touches are no request's cost."""
        statuses = ((process / "status").read_text() for process in self.processes())
        return sum(int(status.split("RssAnon:")[1].split()[0]) for status in statuses)
