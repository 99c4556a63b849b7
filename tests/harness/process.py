"""A server that runs as a child process."""

import subprocess
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGTERM
from typing import Any

import psutil  # type: ignore[import]

from .ports import Port
from .waiting import PATIENCE, eventually

OUTPUT_FILE = "stderr.log"


class Process:
    """Starts at once in `directory`, and leaves its output there. Other options go to Popen."""

    def __init__(self, command: Sequence[str | Path], directory: Path, **options: Any) -> None:
        self.directory = directory
        self._name = Path(command[0]).name
        with open(directory / OUTPUT_FILE, "wb") as output:
            options.setdefault("stdout", output)
            self.popen = subprocess.Popen(command, cwd=directory, stderr=output, **options)
        self.pid = self.popen.pid

    def wait_until(self, ready: Callable[[], bool], patience: float = PATIENCE) -> None:
        """If it exits instead, or takes too long, this raises and leaves nothing running."""
        try:
            eventually(lambda: not self.is_running() or ready(), f"{self._name} to start", patience)
            assert self.is_running(), f"{self._name} did not start:\n{self.output()}"
        except BaseException:
            self.kill()
            raise

    def wait_for_port(self, port: Port, patience: float = PATIENCE) -> None:
        self.wait_until(port.accepts, patience)

    def is_running(self) -> bool:
        return self.popen.poll() is None

    def children(self) -> list[psutil.Process]:
        return list(psutil.Process(self.pid).children()) if self.is_running() else []

    def family(self) -> list[psutil.Process]:
        return [psutil.Process(self.pid), *self.children()]

    def descriptors(self) -> int:
        return sum(member.num_fds() for member in self.family())

    def output(self) -> str:
        return (self.directory / OUTPUT_FILE).read_text(errors="replace")

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def stop(self, number: int = SIGTERM) -> int:
        """Sends the signal, kills the process if that doesn't end it, and returns its exit code."""
        self.signal(number)
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(PATIENCE)
        self.kill()
        return self.popen.wait()

    def kill(self) -> None:
        """The parent goes first, so that it can't replace its children."""
        children = self.children()
        self.popen.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.popen.wait()
