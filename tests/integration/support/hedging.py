"""Two servers whose every attempt waits until the test plays its part."""

import socket
import threading

from . import wire
from .config import HTTP11, QUICK
from .steps import HANG, Reply, Step
from .upstream import group
from .waiting import eventually

# The budget starts empty, so only 100% pays for the first request's hedge.
HEDGE = "retry_hedge on after=5ms max=100%;"
HEDGED = f"{QUICK} retry_timeout 0; {HEDGE}"

# Since 1.29.7 nginx keeps connections by default.
NO_POOL = "keepalive_requests 1;"

# Long after a hedge would have been sent.
LATE = Reply(delay=0.08)


class Attempt(Step):
    """Each action returns once nginx has seen it, unless nginx is paused."""

    def __init__(self, hit, server, catch_up):
        self.hit, self.server, self._catch_up = hit, server, catch_up
        self.connection = None
        self._closed = threading.Event()

    def play(self, connection, hit):
        self.connection = connection
        try:
            # A reply may leave the connection in nginx's pool, with another request to come.
            return bool(connection.recv(1, socket.MSG_PEEK))
        finally:
            self._closed.set()

    def write(self, data):
        self.connection.sendall(data)
        self._catch_up()

    def answer(self, body="", status=200, headers=None):
        head = wire.head(f"HTTP/1.1 {status} Scripted",
                         {"Content-Length": len(body), **(headers or {})})
        self.write(head + body.encode())

    def close(self):
        self.connection.shutdown(socket.SHUT_WR)
        self._catch_up()

    def wait_for_close(self):
        eventually(self._closed.is_set, "nginx to close the attempt")


class Track:
    """nginx before two servers. /stock reaches them without the module."""

    def __init__(self, nginx, upstream):
        self.nginx = nginx
        self.attempts = []
        self.servers = [upstream(), upstream()]
        self.is_paused = False
        for server in self.servers:
            server.script(lambda hit, server=server: self._arrive(hit, server))

    def start(self, settings=HEDGED, *, both="", balancer="", pool=NO_POOL, limit=1, server="",
              http="", **options):
        """`both` goes into / and /stock."""
        self._limit = limit
        self.to_api = f"proxy_pass http://api; {HTTP11} proxy_set_header Attempt $retry_attempt;"
        members = (f"{each} max_conns={limit} max_fails=0" for each in self.servers)
        self.nginx.start(
            f"{self.to_api} {both} {settings}",
            server=f"""{server}
                location /stock {{ {self.to_api} {both} }}
                location /count {{ proxy_pass http://api; access_log off; }}""",
            http=group(*members, balancer=balancer, extra=pool) + http, **options)
        return self

    def race(self, *request, **options):
        """Sends a request. Returns its client, its first attempt and its hedge."""
        client = self.nginx.send(*request, **options)
        return client, *self.pair()

    def pair(self):
        return sorted(self.take(2), key=lambda attempt: attempt.hit.headers["Attempt"])

    def take(self, count=1):
        """The next attempts, once they have arrived whole."""
        eventually(lambda: sum(bool(each.connection) for each in self.attempts[:count]) == count,
                   f"{count} attempts")
        return [self.attempts.pop(0) for _ in range(count)]

    def next(self):
        return self.take()[0]

    def at_once(self, *actions):
        """nginx sees them all in one turn of its event loop."""
        with self.nginx.paused():
            eventually(lambda: all(each.status() == "stopped" for each in self.nginx.workers()))
            self.is_paused = True
            for action in actions:
                action()
            self.is_paused = False

    def assert_clean(self):
        """No further attempt was made, none is left open, and the balancer counts none."""
        eventually(lambda: not any(each.open_connections for each in self.servers),
                   "nginx to close its connections")
        self.assert_counts()

    def assert_counts(self):
        """Each server takes max_conns requests, and no more."""
        assert not self.attempts
        before = [len(each.hits) for each in self.servers]
        for server in self.servers:
            server.script(HANG)
        for _ in range(2 * self._limit):
            self.nginx.send("GET", "/count")
        eventually(lambda: [len(each.hits) - self._limit for each in self.servers] == before,
                   "each server to be offered its max_conns")
        assert self.nginx.get("/count").status == 502

    def _arrive(self, hit, server):
        self.attempts.append(attempt := Attempt(hit, server, self._catch_up))
        return attempt

    def _catch_up(self):
        if not self.is_paused:
            self.nginx.get("/.pid")


def only_response(client):
    """The response, which nothing may follow on a connection that stays usable."""
    response = client.response()
    assert client.send("GET", "/.pid").response().text.isdigit()
    return response


def hedges(nginx):
    """How many were sent, and how many won."""
    metrics = nginx.metrics()
    sent = sum(sample.value for sample in metrics.samples
               if sample.name == "gateway_retries_total" and sample.labels["reason"] == "hedge")
    return sent, metrics.total("gateway_retry_hedges_won_total")
