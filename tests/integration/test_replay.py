"""Which requests may be sent again."""

import pytest

from support.binary import needs_nginx
from support.config import PATIENT, QUICK
from support.http2 import Http2Upstream
from support.steps import CLOSE, HANG, RESET, Reply
from support.upstream import group

READS_WITH_A_BODY = ["PROPFIND", "REPORT", "SEARCH", "QUERY"]


@pytest.mark.parametrize("method", ["GET", "HEAD", "OPTIONS", "DELETE"])
def test_a_default_method_is_sent_again(nginx, upstream, method):
    api = upstream(503, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    assert nginx.request(method).status == 200
    assert [hit.method for hit in api.hits] == [method] * 2


@pytest.mark.parametrize("method", READS_WITH_A_BODY)
def test_a_read_with_a_body_is_a_default_method(nginx, upstream, method):
    api = upstream(503, CLOSE, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    assert nginx.request(method, body=b"question").status == 200
    assert [(hit.method, hit.body) for hit in api.hits] == [(method, b"question")] * 3


@pytest.mark.parametrize("directives", [
    "grpc_pass api; retry_request_buffering on;",
    pytest.param("proxy_pass http://api; proxy_http_version 2;", marks=needs_nginx(1, 29, 4)),
], ids=["grpc", "proxy"])
@pytest.mark.parametrize("method, setting, hits", [
    *[(method, "", 2) for method in READS_WITH_A_BODY],
    ("PROPPATCH", "", 1),
    ("PROPPATCH", "retry_methods PROPPATCH;", 2),
    ("VERSION-CONTROL", "retry_methods VERSION-CONTROL;", 2),
    ("PROPFIND", "retry_methods GET;", 1),
])
def test_a_method_is_recognised_in_http2s_huffman_code(
        nginx, upstream, directives, method, setting, hits):
    api = upstream(503, 200, kind=Http2Upstream)
    nginx.start(f"{directives} {QUICK} {setting}", http=group(api))
    assert nginx.request(method, body=b"question").status == (200 if hits == 2 else 503)
    assert [(hit.method, hit.body) for hit in api.hits] == [(method, b"question")] * hits


@needs_nginx(1, 29, 4)
@pytest.mark.parametrize("wire, hits", [("PROPFIND", 4), ("PROPPATCH", 1), ("CHECKOUT", 1)])
def test_proxy_method_is_recognised_in_http2s_huffman_code(nginx, upstream, wire, hits):
    api = upstream(503, kind=Http2Upstream)
    nginx.start(f"proxy_pass http://{api}; proxy_http_version 2; proxy_method {wire}; {QUICK}")
    assert nginx.get().status == 503
    assert [hit.method for hit in api.hits] == [wire] * hits


def test_trace_is_a_default_method(nginx, upstream):
    api = upstream(503, 200)
    # nginx refuses TRACE from clients.
    nginx.start(f"proxy_pass http://{api}; proxy_method TRACE; {QUICK}")
    assert nginx.get().status == 200
    assert [hit.method for hit in api.hits] == ["TRACE"] * 2


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "PURGE", "PROPPATCH"])
@pytest.mark.parametrize("failure, status", [(503, 503), (CLOSE, 502), (RESET, 502), (HANG, 504)])
def test_an_unconfirmed_write_arrives_once(nginx, upstream, method, failure, status):
    api = upstream(failure)
    timeout = "proxy_read_timeout 100ms;" if failure is HANG else ""
    nginx.start(f"proxy_pass http://api; {timeout} {QUICK}", http=group(api, api))
    response = nginx.request(method, "/", {"Idempotency-Key": "confirms-nothing"}, b"order")
    assert response.status == status and "Retry-Exhausted" not in response.headers
    assert len(api.wait_for_hits(1)) == 1
    assert nginx.outcomes() == ["not_idempotent"]


def test_a_post_survives_a_refused_connection(nginx, upstream):
    api = upstream(closed=True)
    nginx.start(f"proxy_pass http://{api}; {PATIENT}")
    client = nginx.send("POST", body=b"order")
    nginx.retry_lines(2)
    api.open()
    assert client.response().status == 200
    assert [hit.body for hit in api.hits] == [b"order"]


@pytest.mark.parametrize("method, hits", [
    ("PUT", 4), ("PURGE", 4), ("GET", 1), ("POST", 1), ("PURGES", 1), ("QUERY", 1)])
def test_retry_methods_replaces_the_default_list(nginx, upstream, method, hits):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {QUICK} retry_methods put PURGE;")
    assert nginx.request(method, body=b"order").status == 503
    assert [hit.body for hit in api.hits] == [b"order"] * hits


@pytest.mark.parametrize("uri, headers, hits", [
    ("/", {}, 1),
    ("/?safe=0", {"Idempotency-Key": "0"}, 1),
    ("/", {"Idempotency-Key": "k1"}, 4),
    ("/?safe=yes", {"Idempotency-Key": "0"}, 4),
])
def test_retry_idempotent_confirms_a_write(nginx, upstream, uri, headers, hits):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {QUICK}"
                "retry_idempotent $http_idempotency_key $arg_safe;")
    assert nginx.request("POST", uri, headers, b"order").status == 503
    assert [hit.body for hit in api.hits] == [b"order"] * hits


@pytest.mark.parametrize("client, wire, hits", [
    ("GET", "POST", 1), ("POST", "GET", 1), ("GET", "DELETE", 4)])
@pytest.mark.parametrize("value", ["{}", "$arg_method"])
def test_the_clients_method_and_the_one_sent_must_both_pass(
        nginx, upstream, client, wire, hits, value):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; proxy_method {value.format(wire)}; {QUICK}")
    assert nginx.request(client, f"/?method={wire}", body=b"order").status == 503
    assert [hit.method for hit in api.hits] == [wire] * hits


@pytest.mark.parametrize("method, hits", [("POST", 1), ("DELETE", 4)])
def test_a_write_that_error_page_turns_into_a_get_is_still_a_write(nginx, upstream, method, hits):
    api = upstream(503)
    nginx.start("error_page 418 = /api; return 418;",
                server=f"location /api {{ proxy_pass http://{api}; {QUICK} }}")
    assert nginx.request(method, body=b"order").status == 503
    assert [hit.method for hit in api.hits] == ["GET"] * hits


@pytest.mark.parametrize("redirect", ["error_page", "X-Accel-Redirect"])
@pytest.mark.parametrize("spare_step, status", [(200, 200), (CLOSE, 502)])
def test_such_a_get_keeps_nginxs_failover_and_gets_no_retries(
        nginx, upstream, redirect, spare_step, status):
    app = upstream(CLOSE if redirect == "error_page" else Reply(200, {redirect: "/page"}))
    first, spare = upstream(CLOSE), upstream(spare_step)
    nginx.start(f"proxy_pass http://{app}; error_page 502 = /page;",
                http=QUICK + group(f"{first} max_fails=0", f"{spare} max_fails=0"),
                server="location /page { proxy_pass http://api; }")
    assert nginx.request("POST", body=b"order").status == status
    assert [[hit.method for hit in each.hits] for each in (app, first, spare)] == \
        [["POST"], ["GET"], ["GET"]]


def test_a_write_stays_sent_when_the_next_server_refuses(nginx, upstream, port):
    api = upstream(404, 200)
    nginx.start(f"proxy_pass http://api; proxy_next_upstream http_404 non_idempotent; {QUICK}",
                http=group(api, port()))
    assert nginx.request("POST", body=b"order").status == 502
    assert len(api.hits) == 1


@pytest.mark.parametrize("step", [CLOSE, Reply(200, {"X-Accel-Redirect": "@fallback"})],
                         ids=["error_page", "X-Accel-Redirect"])
def test_a_write_stays_sent_when_a_redirect_leads_to_an_upstream_that_refuses(
        nginx, upstream, port, step):
    nginx.start(f"proxy_pass http://{upstream(step)}; error_page 502 = @fallback;", http=QUICK,
                server=f"location @fallback {{ proxy_pass http://{port()}; }}")
    assert nginx.request("POST", body=b"order").status == 502
    assert nginx.retry_lines() == []


def test_a_sent_write_still_fails_over_among_the_servers_of_error_page(nginx, upstream, port):
    spare = upstream()
    nginx.start(f"proxy_pass http://{upstream(CLOSE)}; error_page 502 = @fallback;",
                http=QUICK + group(port(), spare),
                server="location @fallback { proxy_pass http://api; }")
    assert nginx.request("POST", body=b"order").status == 200
    assert [hit.body for hit in spare.hits] == [b"order"]


@pytest.mark.parametrize("body, hits", [(b"query { a }", 4), (b"mutation { a }", 1)])
def test_retry_idempotent_can_look_at_the_body(nginx, upstream, body, hits):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {QUICK} retry_idempotent $query;",
                http="map $request_body $query { ~^query 1; }")
    assert nginx.request("POST", body=body).status == 503
    assert [hit.body for hit in api.hits] == [body] * hits
