"""Sets up a scene's servers around one contender, and plays its load."""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.dns import NameServer
from harness.nginx import NginxProcess
from harness.places import LOAD_MODULE
from harness.ports import Port

from .. import process
from ..driver import following
from ..gateway import launch
from ..process import render, scratch, sleep_until
from ..upstream import Change, Scripted
from .contenders import Contender
from .load import Intent
from .record import Record, Reload, Seen
from .scene import Group, Scene, Server

# A change at time 0 must be in place for the first request.
HEAD_START = 0.05
REQUESTS_A_SECOND_PER_DRIVER = 3000


@dataclass(frozen=True)
class Member:
    server: Server
    port: Port
    upstream: Scripted


class Stage:
    def __init__(
        self, scene: Scene, contender: Contender, stack: ExitStack, keep_in: Path | None
    ) -> None:
        self._scene = scene
        self._contender = contender
        self._stack = stack
        self._keep_in = keep_in
        self._directory = stack.enter_context(scratch())
        self._port = stack.enter_context(Port())
        self._members = {key: self._start_group(group) for key, group in scene.groups.items()}
        self._resolvers = {
            key: stack.enter_context(
                closing(NameServer(self._members[key][0].port.host, ttl=group.name.ttl))
            )
            for key, group in scene.groups.items()
            if group.name
        }
        self._reload: Reload | None = None
        if keep_in:
            stack.callback(keep_logs, self._directory, contender.template, keep_in)
        self._configure()
        gateway = launch(contender.template, self._directory, scene.workers)
        stack.callback(gateway.kill)
        self._gateway = process.Server(gateway, self._port)
        if isinstance(gateway, NginxProcess):
            gateway.wait_for_workers(scene.workers)

    def play(self, intents: Sequence[Intent]) -> Record:
        scene = self._scene
        members = [member for group in self._members.values() for member in group]
        with following(
            self._port.number,
            [intent.planned(number) for number, intent in enumerate(intents)],
            header="" if scene.keep_alive else "Connection: close",
            processes=1 + int(scene.rate // REQUESTS_A_SECOND_PER_DRIVER),
            patience=scene.patience,
        ) as driver:
            for member in members:
                for at, state in member.server.timeline.items():
                    member.upstream.plan(Change(driver.start + (at or -HEAD_START), state))
            for at, act in sorted(self._cues(), key=lambda cue: cue[0]):
                sleep_until(driver.start + at)
                act()
            requests = driver.finish()
        # The last answer may come before the servers' last change.
        sleep_until(driver.start + scene.seconds)
        log = self._gateway.log()
        seen = [Seen(member.upstream.finish(), member.upstream.changes()) for member in members]
        return Record(intents, requests, seen, log, self._reload)

    def _start_group(self, group: Group) -> list[Member]:
        members: list[Member] = []
        for index, server in enumerate(group.servers):
            if group.name and members:
                port = Port(f"127.0.0.{index + 1}", members[0].port.number)
            else:
                port = Port()
            self._stack.enter_context(port)
            upstream = Scripted(server.script, self._stack.enter_context(scratch()), port)
            self._stack.callback(upstream.process.kill)
            members.append(Member(server, port, upstream))
        return members

    def _cues(self) -> Iterator[tuple[float, Callable[[], None]]]:
        for key, group in self._scene.groups.items():
            if group.name:
                for at, index in group.name.timeline.items():
                    yield at, partial(self._move_name, key, index)
            if group.reload_at is not None:
                yield group.reload_at, self._reload_gateway

    def _move_name(self, key: str, index: int | None) -> None:
        hosts = [] if index is None else [self._members[key][index].port.host]
        self._resolvers[key].addresses = hosts

    def _reload_gateway(self) -> None:
        assert isinstance(self._gateway.process, NginxProcess)
        self._configure(reloaded=True)
        self._gateway.process.reload()
        self._reload = Reload(time.monotonic(), len(self._gateway.log()))

    def _configure(self, reloaded: bool = False) -> None:
        members = dict(self._members)
        for key, group in self._scene.groups.items():
            if group.reload_at is not None:
                members[key] = members[key][1:] if reloaded else members[key][:1]
        render(
            f"rows/{self._contender.template}",
            self._directory / self._contender.template,
            scene=self._scene,
            contender=self._contender,
            port=self._port,
            members=members,
            resolvers=self._resolvers,
            load_module=LOAD_MODULE,
            root=os.geteuid() == 0,
            access_log=bool(self._keep_in),
            log_level=os.environ.get("RETRY_LOG_LEVEL", "warn"),
        )


def keep_logs(directory: Path, configuration: str, target: Path) -> None:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    for file in [*directory.glob("*.log"), directory / configuration]:
        shutil.copy(file, target)


def play(
    scene: Scene, contender: Contender, intents: Sequence[Intent], keep_in: Path | None
) -> Record:
    with closing(ExitStack()) as stack:
        return Stage(scene, contender, stack, keep_in).play(intents)
