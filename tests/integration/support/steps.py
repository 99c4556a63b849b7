"""What a scripted upstream can do with a request."""

import threading
import time
from dataclasses import dataclass, field

from . import wire
from .waiting import PATIENCE


class Step:
    # How much of the request's body to read first; None is all of it.
    after_bytes = None

    def play(self, connection, hit):
        """Returns whether the connection can take another request."""
        raise NotImplementedError


def pause(until):
    """Waits for a number of seconds, or for an Event."""
    if isinstance(until, threading.Event):
        until.wait(PATIENCE)
    elif until:
        time.sleep(until)


@dataclass
class Reply(Step):
    """`delay` holds back the head and `body_delay` the body; see pause()."""

    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | None = None
    chunked: bool = False
    delay: float | threading.Event = 0
    body_delay: float | threading.Event = 0
    after_bytes: int | None = None

    def __post_init__(self):
        if self.body is None:
            self.body = b"" if self.status in (204, 304) else b"upstream %d" % self.status

    def play(self, connection, hit):
        if self.chunked:
            framing = {"Transfer-Encoding": "chunked"}
            body = b"".join(wire.chunk(part) for part in (self.body[:3], self.body[3:]) if part)
            body += wire.chunk(b"")
        else:
            framing, body = {"Content-Length": len(self.body)}, self.body
        if hit.version != "HTTP/1.1" or hit.headers["Connection"] == "close":
            framing["Connection"] = "close"
        headers = framing | self.headers
        head = wire.head(f"HTTP/1.1 {self.status} Scripted", headers)
        if hit.method == "HEAD":
            body = b""
        pause(self.delay)
        if self.body_delay:
            connection.sendall(head)
            pause(self.body_delay)
            connection.sendall(body)
        else:
            connection.sendall(head + body)
        if not hit.complete:
            # Closing on unread data would send a reset, which can overtake the reply.
            return HANG.play(connection, hit)
        return headers.get("Connection") != "close"


@dataclass
class Hang(Step):
    def play(self, connection, hit):
        while connection.recv(65536):
            pass
        return False


@dataclass
class Close(Step):
    reset: bool = False
    delay: float | threading.Event = 0
    after_bytes: int | None = None

    def play(self, connection, hit):
        pause(self.delay)
        if self.reset:
            wire.reset_on_close(connection)
        return False


HANG = Hang()
CLOSE = Close()
RESET = Close(reset=True)

# An application that explains its own failure.
MAINTENANCE = Reply(503, {"Content-Type": "text/html"}, b"<p>Back at noon")


@dataclass
class Raw(Step):
    data: bytes
    then: Step = field(default_factory=Close)
    after_bytes: int | None = None

    def play(self, connection, hit):
        connection.sendall(self.data)
        return self.then.play(connection, hit)
