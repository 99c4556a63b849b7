"""An HTTP/1.x client that sends and reads in separate steps."""

import json
import socket
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from . import wire
from .waiting import PATIENCE


@dataclass
class Response:
    status: int
    headers: Message
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    def json(self):
        return json.loads(self.body)

    def problem(self):
        """The body of the module's own 503, which this must be."""
        assert (self.status, self.headers["Content-Type"]) == (503, "application/problem+json")
        return self.json()


class Client:
    def __init__(self, address):
        """`address` is a host and a port, or the Path of a unix socket."""
        if isinstance(address, Path):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE)
            self.socket.connect(str(address))
        else:
            self.socket = socket.create_connection(address, PATIENCE)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self._unanswered = []

    def send(self, method="GET", uri="/", headers=None, body=None, version="1.1"):
        """Sends bytes as a sized body, and a list of them as a chunked one."""
        headers = {"Host": "gateway.test", **(headers or {})}
        if isinstance(body, list):
            headers["Transfer-Encoding"] = "chunked"
            body = b"".join(map(wire.chunk, [*body, b""]))
        elif body is not None:
            headers.setdefault("Content-Length", len(body))
        self._unanswered.append(method)
        self.write(wire.head(f"{method} {uri} HTTP/{version}", headers) + (body or b""))
        return self

    def write(self, data):
        self.socket.sendall(data)

    def response(self):
        """Reads the next response, which may be an interim one."""
        _, (_, status, *_), headers = wire.read_head(self.stream)
        status = int(status)
        if status < 200 or self._unanswered.pop(0) == "HEAD" or status in (204, 304):
            body = b""
        elif "Content-Length" in headers or "Transfer-Encoding" in headers:
            body = b"".join(wire.read_body(self.stream, headers))
        else:
            body = self.stream.read()
        return Response(status, headers, body)

    def close(self):
        self.stream.close()
        self.socket.close()

    def reset(self):
        wire.reset_on_close(self.socket)
        self.close()
