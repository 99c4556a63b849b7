"""An upstream that follows a script and records what it receives."""

import contextlib
import itertools
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from pathlib import Path
from time import monotonic

from harness.ports import drop_packets

from . import wire
from .steps import Reply
from .waiting import at_least


@dataclass
class Hit:
    """One request, recorded as soon as its head has come."""

    method: str
    uri: str
    version: str
    headers: Message = field(repr=False)
    head: bytes = field(repr=False)
    connection: int
    body: bytearray = field(default_factory=bytearray, repr=False)
    complete: bool = False
    time: float = field(default_factory=monotonic)


class Upstream:
    """Plays one step of its script for each request, and repeats the last.

    A step is a status, a Step, or a function from the Hit to either.
    `at` is a Port or the Path of a unix socket.
    """

    def __init__(self, script, at, tls=None):
        self.at = at
        self.hits = []
        self.connections = 0
        self._tls = tls
        self._lock = threading.Lock()
        self._listener = None
        self._open_connections = set()
        self.script(*script)

    def __str__(self):
        return f"unix:{self.at}" if isinstance(self.at, Path) else str(self.at)

    def script(self, *steps):
        """Replaces the script from the next request on."""
        steps = steps or (200,)
        self._steps = itertools.chain(steps, itertools.repeat(steps[-1]))

    def wait_for_hits(self, count):
        return at_least(count, lambda: self.hits, f"requests at {self}")

    @property
    def gaps(self):
        """Seconds from each request to the next."""
        return [later.time - earlier.time for earlier, later in itertools.pairwise(self.hits)]

    @property
    def open_connections(self):
        return len(self._open_connections)

    def open(self):
        if isinstance(self.at, Path):
            self.at.unlink(missing_ok=True)
            listener = socket.create_server(str(self.at), family=socket.AF_UNIX, backlog=4096)
        else:
            listener = socket.create_server(self.at.address, backlog=4096)
        self._listener = listener
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def stop_listening(self):
        """Refuses new connections until open(), and goes on serving those it has."""
        if listener := self._listener:
            self._listener = None
            _shut_down(listener)

    def close(self):
        """Drops every connection, and refuses new ones until open()."""
        self.stop_listening()
        for connection in list(self._open_connections):
            _shut_down(connection)

    def drop_syns(self, drop=True):
        """New connections are neither accepted nor refused, as by a host that is gone."""
        drop_packets(self._listener, drop)

    def _accept(self, listener):
        with listener, contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                self.connections += 1
                arguments = [connection, self.connections]
                threading.Thread(target=self._serve, args=arguments, daemon=True).start()

    def _serve(self, connection, number):
        with contextlib.suppress(OSError, EOFError):
            if connection.family == socket.AF_INET:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
            self._open_connections.add(connection)
            with connection:
                self._converse(connection, number)
        self._open_connections.discard(connection)

    def _converse(self, connection, number):
        with connection.makefile("rb") as stream:
            while True:
                head, words, headers = wire.read_head(stream)
                hit = Hit(*words, headers, head, number)
                step = self._record(hit)
                _read_body(stream, hit, step.after_bytes)
                if not step.play(connection, hit):
                    return

    def _record(self, hit):
        """Returns the step that answers the hit."""
        with self._lock:
            step = next(self._steps)
            self.hits.append(hit)
        if callable(step):
            step = step(hit)
        return Reply(step) if isinstance(step, int) else step


def _shut_down(sock):
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _read_body(stream, hit, limit):
    if limit == 0:
        return
    for piece in wire.read_body(stream, hit.headers):
        hit.body += piece
        if limit is not None and len(hit.body) >= limit:
            return
    hit.complete = True


def group(*servers, name="api", balancer="", extra=""):
    """An upstream block. A server is an Upstream, or a string such as f"{spare} backup"."""
    lines = "".join(f"server {server}; " for server in servers)
    return f"upstream {name} {{ {balancer} {lines}{extra} }}\n"


def all_hits(*upstreams):
    return sorted((hit for each in upstreams for hit in each.hits), key=lambda hit: hit.time)
