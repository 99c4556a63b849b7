"""Plays a scene in which real application servers are restarted gracefully."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from harness.deploys import deploy
from harness.nginx import NginxProcess
from harness.places import LOAD_MODULE
from harness.ports import Port
from harness.process import Process

from ..driver import following
from ..places import PEERS
from ..process import Server, render, scratch, sleep_until
from ..upstream import Change, PhpFpm, Script, State, Upstream
from .contenders import Contender
from .load import Intent
from .record import Record, Seen
from .scene import Scene
from .stage import keep_logs

GUNICORN_WORKERS = 4
READY = "application loaded"


class Gunicorn(Upstream):
    def _start(self) -> None:
        command = ["env", "PYTHONDONTWRITEBYTECODE=1", "gunicorn", f"--bind={self._reserved}"]
        command += [f"--workers={GUNICORN_WORKERS}", f"--pythonpath={PEERS}", "app"]
        self.process = Process(command, self.directory)
        # It listens before it has workers, and one that is still starting misses a signal.
        self.process.wait_until(lambda: self.process.output().count(READY) == GUNICORN_WORKERS)

    def _stop(self) -> None:
        self.process.stop()

    def become(self, state: State) -> None:
        {State.UP: self._start, State.REFUSING: self._stop}[state]()


class Application:
    def __init__(self, program: str, stack: ExitStack) -> None:
        self.port = stack.enter_context(Port())
        self.changes: list[Change] = []
        kind = {"php-fpm": PhpFpm, "gunicorn": Gunicorn}[program]
        self._server: Upstream = kind(Script(), stack.enter_context(scratch()), self.port)
        stack.callback(lambda: self._server.process.kill())

    def restart(self) -> None:
        for state in (State.REFUSING, State.UP):
            self._server.become(state)
            self.changes.append(Change(time.monotonic(), state))


def play(
    scene: Scene, contender: Contender, intents: Sequence[Intent], keep_in: Path | None
) -> Record:
    assert scene.deploys
    with closing(ExitStack()) as stack:
        directory, port = stack.enter_context(scratch()), stack.enter_context(Port())
        socket = directory / "control.sock"
        apps = [Application(scene.deploys.program, stack) for _ in range(scene.deploys.servers)]
        render(
            "rows/deploys.conf",
            directory / "nginx.conf",
            scene=scene,
            contender=contender,
            port=port,
            servers=[app.port for app in apps],
            socket=socket,
            peers=PEERS,
            load_module=LOAD_MODULE,
            root=os.geteuid() == 0,
        )
        if keep_in:
            stack.callback(keep_logs, directory, "nginx.conf", keep_in)
        nginx = NginxProcess(directory)
        stack.callback(nginx.kill)
        gateway = Server(nginx, port)
        nginx.wait_for_workers(scene.workers)

        plan = [intent.planned(number) for number, intent in enumerate(intents)]
        with following(port.number, plan, "Connection: close", patience=scene.patience) as driver:
            rounds = scene.deploys.restarts // len(apps)
            rested = driver.start
            for number in range(rounds):
                due = driver.start + scene.seconds * (number + 0.5) / (rounds + 1)
                sleep_until(max(due, rested))
                began = time.monotonic()
                if contender.announces:
                    deploy(scene.deploys.script, socket, {app.port: app.restart for app in apps})
                else:
                    for app in apps:
                        app.restart()
                # A backlog takes as long to go as it took to come.
                rested = time.monotonic() + (time.monotonic() - began) / len(apps)
            requests = driver.finish()
        seen = [Seen([], app.changes) for app in apps]
        return Record(intents, requests, seen, gateway.log(), None)
