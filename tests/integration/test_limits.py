"""Too many connections, too many upstreams, and messages that are too large."""

import contextlib
import json
import re
import threading
import time

import pytest

from support import wire
from support.config import HTTP11, QUICK
from support.steps import HANG, Raw, Reply, Step
from support.upstream import group
from support.waiting import PATIENCE, eventually

MIB = 1 << 20
CHUNKED_503 = b"HTTP/1.1 503 Busy\r\nTransfer-Encoding: chunked\r\n\r\n"


class EndlessError(Step):
    def __init__(self, piece, pause):
        self.piece, self.pause = piece, pause
        self.dropped = threading.Event()

    def play(self, connection, hit):
        deadline = time.monotonic() + 2 * PATIENCE
        with contextlib.suppress(OSError):
            connection.sendall(CHUNKED_503)
            while time.monotonic() < deadline:
                connection.sendall(wire.chunk(self.piece))
                time.sleep(self.pause)
        self.dropped.set()
        return False


def start_with_keepalive(nginx, api, directives=""):
    nginx.start(f"proxy_pass http://api; {HTTP11} {QUICK} {directives}",
                http=group(api, extra="keepalive 2;"))


@pytest.mark.parametrize("piece, pause", [(b"x" * 65536, 0), (b"x", 0.005)], ids=["flood", "drip"])
def test_an_endless_error_body_is_dropped(nginx, upstream, piece, pause):
    endless = EndlessError(piece, pause)
    api = upstream(endless, 200)
    start_with_keepalive(nginx, api)

    assert nginx.get().text == "upstream 200"
    assert endless.dropped.wait(PATIENCE)


def test_an_error_body_that_never_comes_does_not_hold_up_the_retry(nginx, upstream):
    api = upstream(Raw(CHUNKED_503, then=HANG), 200)
    start_with_keepalive(nginx, api)

    assert nginx.get().text == "upstream 200"
    eventually(lambda: api.open_connections == 1, "the silent connection to be closed")


def test_a_huge_error_body_is_not_read(nginx, upstream):
    api = upstream(Reply(503, body=bytes(64 * MIB)), 200)
    start_with_keepalive(nginx, api)
    worker, = nginx.workers()
    before = worker.memory_info().rss

    assert nginx.get().text == "upstream 200"
    assert worker.memory_info().rss - before < 16 * MIB
    assert worker.io_counters().write_chars < MIB, "nor is it spooled to a file"
    assert api.connections == 2


def test_a_huge_last_error_body_is_passed_on_whole(nginx, upstream):
    body = bytes(range(256)) * (16 * MIB // 256)
    api = upstream(Reply(503, body=body))
    start_with_keepalive(nginx, api, "retry_exhausted pass;")

    response = nginx.get()

    assert (response.status, response.headers["Retry-Exhausted"]) == (503, "4")
    assert response.body == body


HOSTILE_ID = ('a" attempt=9 \\"}{\x01\x08\t\x1b[2J\x7f%s%n' * 2200)[:65535] + "z"


def get_with_hostile_id(nginx, api, directives=""):
    nginx.start(f'proxy_pass http://{api}; proxy_set_header X-Request-ID ""; {QUICK} {directives}',
                http="large_client_header_buffers 2 128k;")
    return nginx.get(headers={"X-Request-ID": HOSTILE_ID})


def test_a_hostile_request_id_stays_one_value_in_json(nginx, upstream):
    response = get_with_hostile_id(nginx, upstream(503), "retry_log retry.log;")

    assert response.json()["trace_id"] == HOSTILE_ID[:128]
    records = nginx.json_lines("retry.log", 4)
    assert [record["trace_id"] for record in records] == [HOSTILE_ID[:128]] * 4
    assert [record["attempt"] for record in records] == [2, 3, 4, 4]


def test_a_hostile_request_id_stays_one_value_in_the_error_log(nginx, upstream):
    get_with_hostile_id(nginx, upstream(503))

    assert [line["attempt"] for line in nginx.retry_lines(3)] == ["2", "3", "4"]
    assert [line["outcome"] for line in nginx.gave_up_lines(1)] == ["exhausted"]
    assert " attempt=9" not in nginx.error_log
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f]", nginx.error_log)


def test_a_request_id_that_is_not_utf8_still_gives_valid_json(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(503)}; {QUICK} retry_log retry.log;")

    response = nginx.get("/%ff%22%0a", {"X-Request-ID": "\xff\xc0" + "\xe2\x82\xac" * 60 + "a"})

    assert "€€€" in response.json()["trace_id"]
    nginx.json_lines("retry.log", 4)
    for line in (nginx.dir / "retry.log").read_bytes().splitlines():
        assert json.loads(line.decode("utf-8"))["trace_id"] == response.json()["trace_id"]


def test_a_reload_from_one_upstream_to_ten_thousand_keeps_the_counts(nginx, upstream):
    api = upstream(503, 200, 503, 200)

    def upstreams(count):
        names = [f"u{n}" for n in range(count)]
        return {"http": QUICK + "".join(group(api, name=name) for name in names),
                "server": "".join(f"location = /{name} {{ proxy_pass http://{name}; }}"
                                  for name in names)}

    nginx.start(**upstreams(1))
    assert nginx.get("/u0").status == 200
    nginx.reload(**upstreams(10_000))
    assert nginx.get("/u9999").status == 200

    nginx.access_log(2)
    metrics = nginx.metrics()
    assert metrics.upstreams >= {f"u{n}" for n in range(10_000)}
    assert [metrics.retries(upstream=name) for name in ("u0", "u5000", "u9999")] == [1, 0, 1]
