"""HTTP/2 clients: streams that wait side by side, are reset, or send their DATA late."""

import pytest

from support.config import HTTP11, PARKED, PATIENT, QUICK
from support.http2 import Http2Client
from support.steps import CLOSE, Reply


@pytest.fixture
def connect(nginx):
    def to_started_nginx(api, settings):
        nginx.start(f"proxy_pass http://{api}; {HTTP11} {settings}", http2=True)
        return nginx.connect(Http2Client, nginx.http2_port)
    return to_started_nginx


def test_each_stream_gets_its_own_reply(upstream, connect):
    api = upstream(lambda hit: Reply(body=hit.uri.encode()) if hit.uri[-1] == hit.headers["Attempt"]
                   else 503)
    client = connect(api, f"{QUICK} proxy_set_header Attempt $retry_attempt;")
    streams = {uri: client.send("GET", uri) for uri in ("/4", "/never", "/3", "/2", "/1")}
    assert client.response(streams.pop("/never")).problem()["attempts"] == 4
    assert [client.response(stream).text for stream in streams.values()] == list(streams)
    assert len(api.hits) == 14


def test_head_gets_no_body(upstream, connect):
    client = connect(upstream(CLOSE), QUICK)
    response = client.response(client.send("HEAD"))
    assert (response.status, response.headers["Retry-Exhausted"], response.body) == (503, "4", b"")


def test_a_reset_ends_its_streams_wait_and_no_other(nginx, upstream, connect):
    api = upstream(503, 503, 200)
    client = connect(api, PARKED)
    first, _ = client.send(), client.send()
    nginx.wait_for_waiting(2)
    client.reset(first)
    [record] = nginx.access_log()
    assert (record["status"], record["retry_outcome"]) == ("499", "client_closed")
    assert client.response(client.send()).status == 200
    assert (nginx.metrics().waiting(), len(api.hits)) == (1, 3)


def test_a_closed_connection_ends_the_wait_of_every_stream(nginx, upstream, connect):
    client = connect(upstream(503), PARKED)
    for _ in range(10):
        client.send()
    nginx.wait_for_waiting(10)
    client.close()
    assert nginx.outcomes(10) == ["client_closed"] * 10


def test_proxy_ignore_client_abort_outlasts_a_reset(nginx, upstream, connect):
    api = upstream(503)
    client = connect(api, f"{PATIENT} proxy_ignore_client_abort on;")
    stream = client.send()
    nginx.wait_for_waiting(1)
    client.reset(stream)
    api.wait_for_hits(len(api.hits) + 2)
    api.script(200)
    assert nginx.outcomes() == ["recovered"]


def test_a_buffered_body_that_comes_late_is_replayed(upstream, connect):
    api = upstream(200, 503, CLOSE, 200)
    client = connect(api, QUICK)
    stream = client.send("DELETE", end=False)
    client.data(stream, b"first", end=False)
    assert client.response(client.send()).status == 200
    client.data(stream, b"-last")
    assert client.response(stream).status == 200
    assert [hit.body for hit in api.hits[1:]] == [b"first-last"] * 3


@pytest.mark.parametrize("headers", [{}, {"content-length": "30000"}], ids=["unsized", "sized"])
@pytest.mark.parametrize("ends", ["during the wait", "after it"])
def test_streamed_data_that_comes_during_a_wait_arrives_whole(
        nginx, upstream, connect, headers, ends):
    api = upstream(closed=True)
    client = connect(api, f"{PATIENT} proxy_request_buffering off;")
    stream = client.send("POST", "/", headers, end=False)
    for letter in b"a", b"b":
        nginx.retry_lines(len(nginx.retry_lines()) + 1)
        client.data(stream, letter * 10_000, end=False)
    if ends == "after it":
        api.open()
        api.wait_for_hits(1)
    client.data(stream, b"c" * 10_000)
    if ends == "during the wait":
        nginx.retry_lines(len(nginx.retry_lines()) + 1)
        api.open()
    assert client.response(stream).status == 200
    assert [hit.body == b"a" * 10_000 + b"b" * 10_000 + b"c" * 10_000 for hit in api.hits] == [True]


def test_a_reset_ends_the_wait_of_a_streamed_body(nginx, port, connect):
    client = connect(port(), f"{PARKED} proxy_request_buffering off;")
    stream = client.send("POST", end=False)
    nginx.wait_for_waiting(1)
    client.data(stream, b"first", end=False)
    client.reset(stream)
    assert nginx.outcomes() == ["client_closed"]


def test_a_reset_ends_the_waits_of_the_streams_includes(nginx, upstream):
    nginx.write("html/page.html", '<!--# include virtual="/part" -->' * 3)
    nginx.start("ssi on;", http2=True,
                server=f"location /part {{ proxy_pass http://{upstream(503)}; {PARKED} }}")
    client = nginx.connect(Http2Client, nginx.http2_port)
    stream = client.send("GET", "/page.html")
    nginx.wait_for_waiting(3)
    client.reset(stream)
    nginx.wait_for_waiting(0)
