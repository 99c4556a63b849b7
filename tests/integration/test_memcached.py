"""memcached_pass, with a real memcached."""

import socket

import pytest

from support import servers
from support.config import PATIENT, QUICK, UNHELD
from support.upstream import group

PASS = "set $memcached_key $uri; memcached_pass api;"


@pytest.fixture
def memcached(own, port):
    return own(servers.memcached(port()))


def store(memcached, key, value):
    with socket.create_connection(memcached.at.address) as connection:
        connection.sendall(b"set %s 0 0 %d\r\n%s\r\n" % (key, len(value), value))
        assert connection.recv(100) == b"STORED\r\n"


def test_a_look_up_waits_for_the_server_to_start(nginx, memcached):
    nginx.start(f"{PASS} {PATIENT}", http=group(memcached))
    client = nginx.send("GET", "/missing")
    nginx.retry_lines(2)
    memcached.open()
    assert client.response().status == 404
    assert nginx.outcomes() == ["recovered"]


def test_a_look_up_that_times_out_is_retried_on_the_next_server(nginx, upstream, memcached):
    memcached.open()
    store(memcached, b"/page", b"cached page")
    silent = upstream()
    nginx.start(f"{PASS} {QUICK} memcached_read_timeout 500ms;",
                http=group(silent, memcached, extra="keepalive 2;"))
    assert [nginx.get("/page").text for _ in range(2)] == ["cached page"] * 2
    assert [line["reason"] for line in nginx.retry_lines()] == ["timeout"]


def test_a_miss_is_no_failure(nginx, memcached):
    memcached.open()
    nginx.start(f"{PASS} {QUICK}", http=group(memcached))
    assert nginx.get().status == 404
    assert nginx.outcomes() == ["ok"]


def test_giving_up_and_a_post_that_nginx_refuses(nginx, memcached):
    nginx.start(f"{PASS} {UNHELD}", http=group(memcached))
    assert nginx.request("POST", body=b"order").status == 405
    assert nginx.retry_lines() == []
    assert nginx.get().problem()["attempts"] == 4
