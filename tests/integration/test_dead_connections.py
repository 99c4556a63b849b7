"""Pooled connections that have died unseen, as behind a firewall that forgot them."""

import threading

import pytest

from support.config import HTTP11, NO_BUDGET, PARKED, QUICK
from support.http2 import Http2Upstream
from support.steps import CLOSE, RESET, Reply
from support.upstream import all_hits, group

PROXY = f"proxy_pass http://api; {HTTP11}"
POOL = "keepalive 32;"


def fill_pool(nginx, count, *servers, death=RESET):
    """Leaves so many idle connections to each server, which die at their next request."""
    all_there = threading.Event()
    for server in servers:
        server.script(Reply(delay=all_there))
    clients = [nginx.send() for _ in range(count * len(servers))]
    for server in servers:
        server.wait_for_hits(count)
    all_there.set()
    assert {client.response().status for client in clients} == {200}
    nginx.access_log(len(clients))
    for server in servers:
        server.hits.clear()
        server.script(lambda hit: death if hit.connection <= count else 200)


@pytest.mark.parametrize("death", [CLOSE, RESET], ids=["closed", "reset"])
@pytest.mark.parametrize("protocol", ["http", "https", "grpc"])
def test_the_retry_uses_a_new_connection(nginx, upstream, tls, protocol, death):
    api = upstream(**{"https": {"tls": tls}, "grpc": {"kind": Http2Upstream}}.get(protocol, {}))
    directives = "grpc_pass api;" if protocol == "grpc" else f"proxy_pass {protocol}://api;"
    nginx.start(f"{directives} {HTTP11} {PARKED}", http=group(api, extra=POOL))
    fill_pool(nginx, 20, api, death=death)
    assert nginx.get().text == "upstream 200"
    assert [hit.connection > 20 for hit in api.hits] == [False, True]


@pytest.mark.parametrize("settings", [
    "", "retry_max 1;", NO_BUDGET, "retry_hold on failures=1;", "proxy_next_upstream off;"])
def test_no_request_fails_while_the_pool_is_worked_off(nginx, upstream, settings):
    api = upstream()
    nginx.start(f"{PROXY} {QUICK} {settings}", http=group(api, extra=POOL))
    fill_pool(nginx, 20, api)
    assert nginx.statuses(25) == {200}


@pytest.mark.parametrize("balancer", ["", "least_conn;", "zone api 64k;"])
def test_the_pool_of_the_next_server_is_not_trusted_either(nginx, upstream, balancer):
    servers = upstream(), upstream()
    nginx.start(f"{PROXY} {PARKED}", http=group(*servers, balancer=balancer, extra=POOL))
    fill_pool(nginx, 10, *servers)
    assert nginx.get().text == "upstream 200"
    assert [hit.connection > 10 for hit in all_hits(*servers)] == [False, True]


def test_the_new_connection_is_pooled_in_its_turn(nginx, upstream):
    api = upstream()
    nginx.start(f"{PROXY} {PARKED}", http=group(api, extra=POOL))
    fill_pool(nginx, 3, api)
    assert nginx.statuses(3) == {200}
    assert [hit.connection for hit in api.hits[1:]] == [4] * 3


@pytest.mark.parametrize("method", ["PROPFIND", "REPORT", "SEARCH", "QUERY"])
def test_a_read_with_a_body_survives(nginx, upstream, method):
    api = upstream()
    nginx.start(f"{PROXY} {PARKED}", http=group(api, extra=POOL))
    fill_pool(nginx, 3, api)
    assert nginx.request(method, body=b"question").text == "upstream 200"
    assert [(hit.method, hit.body) for hit in api.hits] == [(method, b"question")] * 2


@pytest.mark.parametrize("key, status, hits", [("", 502, 1), ("k1", 200, 2)])
def test_a_write_survives_only_if_it_is_confirmed(nginx, upstream, key, status, hits):
    api = upstream()
    nginx.start(f"{PROXY} {PARKED} retry_idempotent $arg_key;", http=group(api, extra=POOL))
    fill_pool(nginx, 5, api)
    assert nginx.request("PUT", f"/?key={key}", body=b"order").status == status
    assert [hit.body for hit in api.hits] == [b"order"] * hits
