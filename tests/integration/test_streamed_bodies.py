"""A request body that streams is replayed from a copy, and then goes on from the client."""

import contextlib
from random import Random

import pytest

from support.channels import PROTOCOLS, Broken, available, each_protocol, speaking
from support.config import QUICK
from support.files import RESUMING
from support.rounds import digest, each_batch, near_a_boundary, play
from support.steps import Reply
from support.transfers import CLIENTS, Http1Transfer, each_client
from support.upstream import group
from support.waiting import eventually

# Debian's nginx gives a streamed SCGI body the wrong length, with or without retries.
STREAMING = [name for name in PROTOCOLS if name != "scgi"]
# nginx reads a body of unknown size whole before it sends it with one of these.
SIZED_ONLY = ("http/1.0", "uwsgi")

BODY = Random(0).randbytes(200_000)
CONFIRMED = "retry_idempotent 1;"


def streaming(protocol):
    return "" if protocol.module == "grpc" else "*_request_buffering off;"


@pytest.fixture
def protocol():
    return PROTOCOLS["http/1.1"]


@pytest.fixture
def start(nginx, upstream, tls, protocol):
    def with_script(settings, *script):
        api = upstream(*script, **speaking(protocol, tls))
        nginx.start(protocol.to(api, f"{QUICK} retry_timeout 0; {streaming(protocol)} {settings}"),
                    http2=True)
        return api
    return with_script


@each_client
@pytest.mark.parametrize("ignores", ["on", "off"])
def test_client_body_timeout_does_not_run_during_a_wait(nginx, start, client, ignores):
    api = start(f"{CONFIRMED} client_body_timeout 500ms; proxy_ignore_client_abort {ignores};",
                Reply(503, {"Retry-After": "0.8"}, after_bytes=1), 200)
    upload = client(nginx, "POST", upload=3)
    upload.write(b"a")
    nginx.retry_lines(1)
    upload.write(b"b")
    api.wait_for_hits(2)
    upload.write(b"c", end=True)
    assert (upload.read().status, api.hits[1].body) == (200, b"abc")


@each_client
@each_protocol(STREAMING)
def test_after_an_early_503_the_next_attempt_gets_every_byte_once(nginx, start, client):
    api = start(CONFIRMED, Reply(503, after_bytes=30_000), 200)
    upload = client(nginx, "POST", upload=len(BODY))
    upload.write(BODY[:30_000])
    api.wait_for_hits(2)
    upload.write(BODY[30_000:], end=True)

    assert upload.read().body == b"upstream 200"
    assert [digest(hit.body) for hit in api.hits] == [digest(BODY[:30_000]), digest(BODY)]
    assert nginx.outcomes() == ["recovered"]


@pytest.mark.parametrize("settings, size, outcome", [
    (CONFIRMED, 65_536, "recovered"),
    (CONFIRMED, 65_537, "body"),
    (f"{CONFIRMED} retry_body_buffer 100k;", 102_400, "recovered"),
    (f"{CONFIRMED} retry_body_buffer 0;", 1, "body"),
    ("", 1, "not_idempotent"),
])
@each_protocol(["http/1.1", "grpc"])
def test_only_a_confirmed_body_within_the_limit_is_replayed(
        nginx, start, settings, size, outcome):
    api = start(settings, 503, 200)
    upload = Http1Transfer(nginx, "POST", upload="unsized")
    api.wait_for_hits(1)
    upload.write(BODY[:size], end=True)

    status, hits = (200, 2) if outcome == "recovered" else (503, 1)
    assert upload.read().status == status
    assert [digest(hit.body) for hit in api.hits] == [digest(BODY[:size])] * hits
    assert nginx.outcomes() == [outcome]


def test_the_clients_connection_serves_another_request_after_a_replay(nginx, start):
    api = start(CONFIRMED, Reply(503, after_bytes=100), 200)
    client = nginx.send("POST", "/", {"Content-Length": 200}, BODY[:100])
    api.wait_for_hits(2)
    client.write(BODY[100:200])
    assert client.response().status == 200
    assert client.send("POST", body=b"next").response().status == 200
    assert [hit.body for hit in api.hits[1:]] == [BODY[:200], b"next"]


class Round:
    """The client sends `pause_at` bytes, and the rest once those have led to all they can."""

    def __init__(self, seed):
        self.seed = seed
        random = self._random = Random(seed)
        self.protocol = random.choice(available(STREAMING))
        self.client = random.choice(list(CLIENTS))
        self.sized = self.protocol in SIZED_ONLY or random.random() < 0.5
        self.limit = random.choice([1000, 16_384, 65_536, 65_536, 300_000])
        self.size = random.choice([self.limit - 1, self.limit, self.limit + 1, 2 * self.limit,
                                   *(near_a_boundary(random, 1, self.limit) for _ in range(4))])
        self.pause_at = near_a_boundary(random, 0, min(self.size - 1, self.limit))
        self.eager = random.random() < 0.3
        self.pooled = random.random() < 0.5
        self.buffer = random.choice(["1k", "16k", "128k"])
        kinds = ["503", "503", "close", "reset"]
        if self.protocol in ("grpc", "http/2"):
            kinds += ["refuse", "goaway"]
        self.faults = [
            (random.choice(kinds), random.choice([
                0, None, self.pause_at, random.randint(0, self.pause_at),
                near_a_boundary(random, 0, self.size)]))
            for _ in range(random.choice([1, 1, 2, 4]))]
        self.hits = []

    def location(self):
        protocol = PROTOCOLS[self.protocol]
        settings = (f"{streaming(protocol)} retry_body_buffer {self.limit}; "
                    f"client_body_buffer_size {self.buffer};")
        name = group_name(self.protocol, self.pooled)
        return f"location = /{self.seed} {{ {protocol.to(name, settings)} }}\n"

    def answer(self, hit):
        self.hits.append(hit)
        if len(self.hits) > len(self.faults):
            return 200
        kind, after = self.faults[len(self.hits) - 1]
        if kind == "503":
            return Reply(503, after_bytes=after)
        return Broken(sent=None, how=kind, after_bytes=after)

    def write(self, upload, data):
        while data:
            size = self._random.choice([1, 100, 5000, 70_000])
            upload.write(data[:size])
            data = data[size:]

    def play(self, nginx):
        body = self._random.randbytes(self.size)
        places = [self.size if after is None else after for _, after in self.faults]
        early = next((n for n, place in enumerate(places) if place > self.pause_at), len(places))

        with contextlib.closing(CLIENTS[self.client](
                nginx, "POST", f"/{self.seed}", upload=self.size if self.sized else "unsized")
        ) as upload:
            if not self.eager:
                eventually(lambda: self.hits, "the first attempt")
            self.write(upload, body[:self.pause_at])
            if not self.eager:
                eventually(lambda: len(self.hits) > early, "the early retries")
            self.write(upload, body[self.pause_at:])
            upload.write(b"", end=True)
            upload.read()

        for hit in self.hits:
            assert digest(hit.body) == digest(body if hit.complete else body[:len(hit.body)])
        if self.size <= self.limit or (early == len(places) and not self.eager):
            assert upload.status == 200
        elif max(places) > self.limit and not self.eager:
            assert upload.status in (502, 503)
        if upload.status == 200:
            assert len(self.hits) == len(self.faults) + 1 and self.hits[-1].complete
        else:
            assert len(self.hits) <= len(self.faults)


def group_name(protocol, pooled):
    return f"{protocol.replace('/', '')}-{'pooled' if pooled else 'direct'}"


@each_batch(default_rounds=60)
def test_every_attempt_gets_the_clients_bytes_in_order(nginx, upstream, tls, seeds):
    rounds = {f"/{seed}": Round(seed) for seed in seeds}
    http = RESUMING + CONFIRMED
    for name in available(STREAMING):
        api = upstream(lambda hit: rounds[hit.uri].answer(hit), **speaking(PROTOCOLS[name], tls))
        http += group(api, name=group_name(name, False))
        http += group(api, name=group_name(name, True), extra="keepalive 4;")
    nginx.start(http=http, http2=True, server="".join(each.location() for each in rounds.values()))

    play(rounds.values(), nginx)
