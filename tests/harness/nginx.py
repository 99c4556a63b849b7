"""Runs nginx from the nginx.conf in a directory, with all its files there."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from signal import SIGHUP
from typing import Any

import psutil  # type: ignore[import]

from .places import NGINX
from .process import Process
from .waiting import eventually


def _command(directory: Path) -> list[str]:
    return [str(NGINX), "-p", f"{directory}/", "-c", "nginx.conf", "-e", "error.log"]


def check_configuration(directory: Path) -> "subprocess.CompletedProcess[str]":
    """Returns the finished `nginx -t`."""
    return subprocess.run([*_command(directory), "-t"], capture_output=True, text=True)


class NginxProcess(Process):
    """`main` adds directives to the main context. `wrapper` is a command such as valgrind."""

    def __init__(
        self, directory: Path, main: str = "", wrapper: Sequence[str] = (), **options: Any
    ) -> None:
        command = [*wrapper, *_command(directory), "-g", f"daemon off; {main}"]
        super().__init__(command, directory, **options)

    def wait_for_workers(self, count: int) -> None:
        self.wait_until(lambda: len(self.workers()) >= count)

    def workers(self) -> list[psutil.Process]:
        """Those that take new connections."""
        found = []
        for child in self.children():
            with suppress(psutil.NoSuchProcess):
                if " ".join(child.cmdline()).strip() == "nginx: worker process":
                    found.append(child)
        return found

    def reload(self) -> list[psutil.Process]:
        """Returns the old workers, once new ones have taken their place."""
        old = self.workers()
        self.signal(SIGHUP)
        eventually(lambda: (now := set(self.workers())) and now.isdisjoint(old), "the reload")
        return old

    def error_log(self) -> str:
        return (self.directory / "error.log").read_text(errors="replace")
