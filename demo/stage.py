"""Starts and stops the demo's two processes: nginx and the flaky upstream."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from harness.nginx import NginxProcess
from harness.places import LOAD_MODULE, ROOT
from harness.ports import Port
from harness.process import Process


class Service:
    """A process that can be stopped and started again on the same port."""

    def __init__(self, launch: Callable[[], Process], port: Port) -> None:
        self._launch = launch
        self.port = port

    def start(self) -> None:
        self._process = self._launch()
        self._process.wait_for_port(self.port)

    def stop(self) -> None:
        self._process.stop()

    def __enter__(self) -> "Service":
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self.port.close()


def flaky_upstream(directory: Path) -> Service:
    port = Port()
    directory.mkdir()
    command = [sys.executable, str(ROOT / "demo/upstream.py"), f"--port={port.number}"]
    return Service(lambda: Process(command, directory), port)


def nginx(prefix: Path, upstream: Service) -> Service:
    """nginx with nginx-conf/demo.conf on a free port, and all its files under prefix."""
    port = Port()
    example = (ROOT / "nginx-conf/demo.conf").read_text()
    example = example.replace("127.0.0.1:8080;", f"{port};")
    example = example.replace("127.0.0.1:8081;", f"{upstream.port};")
    (prefix / "example.conf").write_text(example)
    shutil.copy(ROOT / "nginx-conf/nginx.conf", prefix)
    return Service(lambda: NginxProcess(prefix, main=LOAD_MODULE), port)
