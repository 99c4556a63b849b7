"""Request bodies: replayed whole, or not at all."""

import random

import pytest

from support import wire
from support.config import HTTP11, PATIENT, QUICK
from support.steps import Close, Reply
from support.upstream import group
from support.waiting import eventually

CONFIRMED = f"{HTTP11} client_max_body_size 0; retry_methods PUT;"
STREAMED = f"{CONFIRMED} proxy_request_buffering off;"
CHUNKED = {"Transfer-Encoding": "chunked"}


def payload(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize("size", [0, 1, 5_000, 100_000])
@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_a_buffered_body_is_replayed(nginx, upstream, size, chunked):
    api, body = upstream(503, Close(), 200), payload(size)
    nginx.start(f"proxy_pass http://{api}; {QUICK} {CONFIRMED}")
    parts = [body[start:start + 999] for start in range(0, size, 999)]
    assert nginx.request("PUT", body=parts if chunked else body).status == 200
    assert [hit.body == body for hit in api.hits] == [True] * 3


@pytest.mark.parametrize("setting", [
    "sendfile off;", "sendfile on;", "aio threads;", "aio threads; sendfile on;",
    "client_body_in_file_only clean;"])
@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
def test_10_mb_through_a_temp_file_after_an_early_503(nginx, upstream, setting, chunked):
    api = upstream(Reply(503, after_bytes=1024), Close(after_bytes=300_000), 200)
    body = payload(10_000_000)
    nginx.start(f"proxy_pass http://{api}; {QUICK} {CONFIRMED} retry_timeout 0; {setting}"
                "proxy_set_header Host api;")
    idle = nginx.connect_to_each_worker() and nginx.descriptors()
    assert nginx.request("PUT", body=[body] if chunked else body).status == 200
    assert [hit.body == body for hit in api.hits] == [False, False, True]
    api.close()
    eventually(lambda: nginx.descriptors() == idle, "descriptors to close")
    assert list((nginx.dir / "temp/client_body").iterdir()) == []


def test_a_large_body_is_replayed_over_tls(nginx, upstream, tls):
    api, body = upstream(Reply(503, after_bytes=1024), 200, tls=tls), payload(10_000_000)
    nginx.start(f"proxy_pass https://{api}; {QUICK} {CONFIRMED} retry_timeout 0; sendfile on;")
    assert nginx.request("PUT", body=body).status == 200
    assert [hit.body == body for hit in api.hits] == [False, True]


@pytest.mark.parametrize("headers, first, rest", [
    ({"Content-Length": 100_005}, b"first", b"r" * 100_000),
    (CHUNKED, wire.chunk(b"first"), wire.chunk(b"r" * 100_000) + wire.chunk(b"")),
], ids=["sized", "chunked"])
@pytest.mark.parametrize("rest_comes", ["during the wait", "after it"])
def test_a_streamed_upload_arrives_whole_when_the_port_opens_late(
        nginx, upstream, headers, first, rest, rest_comes):
    api = upstream(closed=True)
    nginx.start(f"proxy_pass http://{api}; {PATIENT} {STREAMED}")
    client = nginx.send("POST", "/", headers)
    client.write(first)
    nginx.retry_lines(2)
    if rest_comes == "during the wait":
        client.write(rest)
    api.open()
    api.wait_for_hits(1)
    if rest_comes == "after it":
        client.write(rest)
    assert client.response().status == 200
    assert [hit.body == b"first" + b"r" * 100_000 for hit in api.hits] == [True]


@pytest.mark.parametrize("failure, status", [
    (Reply(503, after_bytes=5), 503), (Close(after_bytes=5), 502), (503, 503), (Close(), 502)])
def test_without_a_copy_a_streamed_body_is_not_retried_once_sending_has_begun(
        nginx, upstream, failure, status):
    api = upstream(failure, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK} {STREAMED} retry_body_buffer 0;")
    client = nginx.send("PUT", "/", {"Content-Length": 10}, b"first")
    api.wait_for_hits(1)
    if getattr(failure, "after_bytes", None) is None:
        client.write(b"-last")
    assert client.response().status == status
    client.close()
    assert nginx.outcomes() == ["body"]
    assert len(api.hits) == 1


def test_a_request_without_a_body_is_retried_where_bodies_are_streamed(nginx, upstream):
    api = upstream(503, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK} proxy_request_buffering off;")
    assert nginx.get().status == 200
    assert len(api.hits) == 2


def test_retry_request_buffering_makes_a_streamed_body_replayable(nginx, upstream):
    api, body = upstream(503, 200), payload(200_000)
    nginx.start(f"proxy_pass http://{api}; {QUICK} {STREAMED} retry_request_buffering on;")
    assert nginx.request("PUT", body=[body]).status == 200
    assert [hit.body == body for hit in api.hits] == [True, True]


def test_retry_request_buffering_leaves_an_unconfirmed_write_streamed(nginx, upstream):
    api = upstream()
    nginx.start(f"proxy_pass http://{api}; {QUICK} {STREAMED} retry_request_buffering on;")
    client = nginx.send("POST", "/", {"Content-Length": 10}, b"first")
    api.wait_for_hits(1)
    client.write(b"-last")
    assert client.response().status == 200
    assert api.hits[0].body == b"first-last"


@pytest.mark.parametrize("setting", ["", "proxy_request_buffering off;"])
def test_a_body_that_is_too_large_is_refused_as_ever(nginx, upstream, setting):
    api = upstream()
    nginx.start(f"proxy_pass http://{api}; {HTTP11} {QUICK} client_max_body_size 10; {setting}"
                "retry_methods PUT; retry_request_buffering on;")
    assert nginx.request("PUT", body=[b"x" * 11]).status == 413
    assert api.hits == []


def test_a_client_that_leaves_before_its_body_is_complete_sends_nothing(nginx, upstream):
    api = upstream()
    nginx.start(f"proxy_pass http://{api}; {QUICK} {CONFIRMED}")
    nginx.send("PUT", "/", {"Content-Length": 10}, b"first").close()
    assert nginx.access_log()[0]["status"] == "400"
    assert api.connections == 0


def test_retry_request_buffering_answers_expect_and_feeds_a_mirror(nginx, upstream):
    api, copy = upstream(503, 200), upstream()
    nginx.start("mirror /copy; proxy_pass http://api;",
                http=f"{group(api)} {QUICK} {STREAMED} retry_request_buffering on;",
                server=f"""location /copy {{ proxy_pass http://{copy}; }}
                           location /alone {{ proxy_pass http://api; }}""")
    for uri in "/alone", "/":
        api.script(503, 200)
        client = nginx.send("PUT", uri, {"Expect": "100-continue", "Content-Length": 5})
        assert client.response().status == 100
        client.write(b"order")
        assert client.response().status == 200
    nginx.stop()
    assert [hit.body for hit in api.hits + copy.hits] == [b"order"] * 5
