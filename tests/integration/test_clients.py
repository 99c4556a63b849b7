"""HTTP/1.x clients: old, pipelining, expecting, upgrading and leaving."""

import pytest

from support import wire
from support.config import PARKED, PATIENT, QUICK
from support.steps import CLOSE, HANG, Raw, Reply, Step


@pytest.mark.parametrize("last, status", [(Reply(chunked=True), 200), (503, 503)])
def test_an_http_1_0_client(nginx, upstream, last, status):
    api = upstream(503, CLOSE, 503, last)
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    response = nginx.request(version="1.0")
    assert (response.status, response.headers["Connection"]) == (status, "close")
    assert response.text == "upstream 200" or response.problem()["attempts"] == 4
    assert len(api.hits) == 4


def echo_uri(hit):
    return Reply(body=hit.uri.encode())


def test_pipelined_requests_are_answered_in_order(nginx, upstream):
    api = upstream(503, echo_uri, CLOSE, echo_uri, 503, 503, echo_uri)
    nginx.start(f"proxy_pass http://{api}; {QUICK} retry_max 1;")
    client = nginx.send("GET", "/a").send("DELETE", "/b", body=b"order")
    client.send("GET", "/c").send("GET", "/d")
    assert [client.response().text for _ in range(2)] == ["/a", "/b"]
    assert client.response().problem()["attempts"] == 2
    assert client.response().text == "/d"
    assert [hit.uri for hit in api.hits] == ["/a", "/a", "/b", "/b", "/c", "/c", "/d"]


def test_a_request_that_is_pipelined_during_a_wait_is_kept(nginx, upstream):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {PATIENT}")
    client = nginx.send("GET", "/a")
    nginx.wait_for_waiting(1)
    client.send("GET", "/b")
    api.wait_for_hits(len(api.hits) + 2)
    api.script(echo_uri)
    assert [client.response().text for _ in range(2)] == ["/a", "/b"]


@pytest.mark.parametrize("buffering", ["on", "off"])
def test_100_continue_is_sent_once(nginx, upstream, buffering):
    api = upstream(closed=True)
    nginx.start(f"proxy_pass http://{api}; proxy_request_buffering {buffering}; {PATIENT}")
    client = nginx.send("POST", "/", {"Expect": "100-continue", "Content-Length": 5})
    assert client.response().status == 100
    client.write(b"order")
    nginx.retry_lines(2)
    api.open()
    assert client.response().status == 200
    assert [hit.body for hit in api.hits] == [b"order"]


def test_head_gets_no_body_after_a_retry(nginx, upstream):
    api = upstream(503, CLOSE, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    client = nginx.send("HEAD")
    assert client.response().headers["Content-Length"] == "12"
    assert client.send().response().text == "upstream 200"
    assert [hit.method for hit in api.hits] == ["HEAD"] * 3 + ["GET"]


@pytest.mark.parametrize("leave", ["close", "reset"])
@pytest.mark.parametrize("setting", ["", "proxy_cache pages;"])
def test_a_client_that_leaves_during_a_wait_ends_the_retries(nginx, upstream, leave, setting):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {PARKED} {setting}",
                http="proxy_cache_path cache keys_zone=pages:1m;")
    client = nginx.send()
    nginx.wait_for_waiting(1)
    getattr(client, leave)()
    [record] = nginx.access_log()
    assert (record["status"], record["retry_outcome"]) == ("499", "client_closed")
    assert nginx.gave_up_lines(1)[0]["outcome"] == "client_closed"
    nginx.stop()
    assert len(api.hits) == 1


def test_a_client_that_leaves_during_a_retry_ends_it(nginx, upstream):
    api = upstream(503, HANG)
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    client = nginx.send()
    api.wait_for_hits(2)
    client.close()
    [record] = nginx.access_log()
    assert (record["status"], record["retry_outcome"]) == ("499", "client_closed")


def test_a_client_that_leaves_in_the_middle_of_a_streamed_body_ends_the_wait(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; proxy_request_buffering off; {PARKED}")
    client = nginx.send("POST", "/", {"Content-Length": 10}, b"first")
    nginx.wait_for_waiting(1)
    client.close()
    assert nginx.outcomes() == ["client_closed"]


@pytest.mark.parametrize("setting", ["proxy_ignore_client_abort on;", "proxy_store on;"])
def test_retries_go_on_where_nginx_ignores_a_client_that_leaves(nginx, upstream, setting):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {setting} {PATIENT}")
    client = nginx.send("GET", "/page")
    nginx.wait_for_waiting(1)
    client.close()
    api.wait_for_hits(len(api.hits) + 2)
    api.script(200)
    assert nginx.outcomes() == ["recovered"]


class EchoOnce(Step):
    def play(self, connection, hit):
        connection.sendall(connection.recv(100))
        return False


def test_a_websocket_handshake_is_retried_and_the_upgraded_connection_is_not(nginx, upstream):
    upgrade = {"Connection": "upgrade", "Upgrade": "websocket"}
    api = upstream(503, CLOSE, Raw(wire.head("HTTP/1.1 101 Switching", upgrade), then=EchoOnce()))
    nginx.start(f"proxy_pass http://{api}; {QUICK} proxy_http_version 1.1;"
                "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;")
    client = nginx.send("GET", "/", upgrade)
    assert client.response().status == 101
    client.write(b"frame")
    assert client.stream.read() == b"frame"
    assert nginx.outcomes() == ["recovered"]
    assert [hit.headers["Upgrade"] for hit in api.hits] == ["websocket"] * 3
