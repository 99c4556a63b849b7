"""Every attempt is the same request, and a failed one leaves no trace."""

import threading

import pytest

from support.config import HTTP11, QUICK
from support.http2 import Http2Upstream
from support.steps import CLOSE, Raw, Reply
from support.upstream import Upstream, group


def assert_identical(api, count):
    assert [(hit.head, hit.body) for hit in api.hits] == \
        [(api.hits[0].head, api.hits[0].body)] * count


@pytest.mark.parametrize("location, sent_uri", [
    ("rewrite ^/(.*) /v2/$1?via=gateway break; proxy_pass http://api;",
     "/v2/a%20b?via=gateway&q=%2F"),
    ("proxy_pass http://api/v2/;", "/v2/a%20b?q=%2F"),
    ("set $group api; proxy_pass http://$group/v2$request_uri;", "/v2/a%20b?q=%2F"),
    ("proxy_pass http://api; proxy_set_body changed-$request_body;", "/a%20b?q=%2F"),
])
def test_attempts_are_identical(nginx, upstream, location, sent_uri):
    api = upstream(503, CLOSE, 502, 200)
    nginx.start(f"""{location} {QUICK}
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        proxy_set_header X-Request-ID $request_id;""", http=group(api))
    assert nginx.request("DELETE", "/a%20b?q=%2F", {"X-Forwarded-For": "127.0.0.9"},
                         b"order").status == 200
    assert_identical(api, 4)
    assert api.hits[0].uri == sent_uri and api.hits[0].body.endswith(b"order")
    assert api.hits[0].headers["X-Forwarded-For"] == "127.0.0.9, 127.0.0.1"


@pytest.mark.parametrize("kind, directives", [
    (Upstream, "proxy_pass http://api; proxy_set_header"),
    (Upstream, "proxy_pass http://api; proxy_cache pages; proxy_set_header"),
    (Http2Upstream, "grpc_pass api; grpc_set_header"),
], ids=["proxy", "cached", "grpc"])
def test_values_that_change_with_time_are_sent_as_they_were(nginx, upstream, kind, directives):
    api = upstream(Reply(503, delay=0.01), Reply(503, delay=0.01), 200, kind=kind)
    nginx.start(f'{directives} X-Start "$msec $request_time"; {QUICK}',
                http=f"{group(api)} proxy_cache_path cache keys_zone=pages:1m;")
    assert nginx.get().status == 200
    assert_identical(api, 3)


def test_a_regex_in_retry_idempotent_does_not_change_captures(nginx, upstream):
    api = upstream(503, 503, 200)
    nginx.start(http="map $http_key $safe { ~^(k)(.+) 1; }", server=f"""
        location ~ ^/users/(.+) {{
            proxy_pass http://{api}; proxy_set_header X-User $1; {QUICK} retry_idempotent $safe;
        }}""")
    assert nginx.request("POST", "/users/ada", {"Key": "k1"}, b"order").status == 200
    assert_identical(api, 3)
    assert api.hits[0].headers["X-User"] == "ada"


@pytest.mark.parametrize("settings", ["", "retry_idempotent $tenant;"])
def test_nor_does_a_regex_that_does_not_match(nginx, upstream, settings):
    api = upstream(503, 200)
    nginx.start(http=f"map $http_tenant $tenant {{ ~^t-(.+) $1; default api; }} {group(api)}",
                server=f"""location ~ ^/users/(.+) {{
                    proxy_pass http://$tenant/$1; add_header X-User $1; {QUICK} {settings}
                }}""")
    assert nginx.get("/users/ada", {"Tenant": "none"}).headers["X-User"] == "ada"
    assert [hit.uri for hit in api.hits] == ["/ada"] * 2


def test_a_regex_in_the_balancers_key_does_not_change_a_rebuilt_request(nginx, upstream):
    api = upstream(503, 200)
    nginx.start(server=f"""location ~ ^/users/(.+) {{
                    proxy_pass http://api; proxy_set_header X-User $1; proxy_cache pages; {QUICK}
                }}""",
                http="proxy_cache_path cache keys_zone=pages:1m; map $http_key $key { ~^k(.+) $1; }"
                + group(api, balancer="hash $key;"))
    assert nginx.get("/users/ada", {"Key": "kbob"}).status == 200
    assert [hit.headers["X-User"] for hit in api.hits] == ["ada"] * 2


def test_a_variable_that_a_mirror_sets_later_does_not_change_an_attempt(nginx, upstream):
    mirrored = threading.Event()
    api, copy = upstream(Reply(503, delay=mirrored), 200), upstream()
    nginx.start(f"set $who main; mirror /copy; proxy_pass http://{api}; {QUICK}"
                "proxy_set_header X-Who $who;",
                server=f"location /copy {{ set $who mirror; proxy_pass http://{copy}; }}")
    client = nginx.send()
    copy.wait_for_hits(1)
    mirrored.set()
    assert client.response().status == 200
    assert_identical(api, 2)
    assert api.hits[0].headers["X-Who"] == "main"


def test_a_variable_that_a_sibling_sets_later_does_not_change_an_attempt(nginx, upstream):
    api, other = upstream(503, 200), upstream()
    nginx.write("html/page.html", '<!--# include virtual="/a" --> <!--# include virtual="/b" -->')
    nginx.start("ssi on;", server=f"""
        {QUICK} proxy_set_header X-Who $who;
        location /a {{ set $who a; proxy_pass http://{api}; }}
        location /b {{ set $who b; proxy_pass http://{other}; }}""")
    assert nginx.get("/page.html").text == "upstream 200 upstream 200"
    assert [hit.headers["X-Who"] for hit in api.hits] == ["a", "a"]


FAILED_HEADERS = {
    "Set-Cookie": "session=failed", "X-Failed": "1", "Content-Type": "text/failed",
    "Content-Encoding": "gzip", "Cache-Control": "max-age=99", "ETag": '"failed"', "Vary": "*",
    "Location": "/failed", "Last-Modified": "Sat, 01 Jan 2000 00:00:00 GMT", "Retry-After": "0",
    "X-Accel-Redirect": "/.pid", "X-Accel-Limit-Rate": "1", "X-Accel-Charset": "koi8-r",
    "X-Accel-Buffering": "no", "Connection": "close",
}


@pytest.mark.parametrize("failure", [
    Reply(503, FAILED_HEADERS, b"a failure with a longer body"),
    Reply(503, FAILED_HEADERS, chunked=True),
    Raw(b"HTTP/1.1 200 OK\r\n" + "".join(f"{name}: {value}\r\n" for name, value
                                         in FAILED_HEADERS.items()).encode()),
], ids=["sized", "chunked", "cut short"])
def test_nothing_of_a_failed_attempt_reaches_the_client(nginx, upstream, failure):
    success = Reply(200, {"Content-Type": "text/plain"}, b"x" * 1000)
    api = upstream(success, failure, success)
    nginx.start(f"proxy_pass http://{api}; {HTTP11} {QUICK} charset utf-8;"
                "add_header X-Seen $upstream_http_x_failed$upstream_cookie_session;")
    direct, retried = nginx.get(), nginx.get()
    del direct.headers["Date"], retried.headers["Date"]
    assert (retried.headers.items(), retried.body) == (direct.headers.items(), direct.body)
    assert len(api.hits) == 3


def test_earlier_phases_run_once_and_the_access_log_gets_one_line(nginx, upstream):
    api, auth = upstream(503, 503, 200), upstream()
    nginx.start(f"""
        rewrite ^ /again$uri break; limit_req zone=one; limit_conn only 1; auth_request /auth;
        proxy_pass http://{api}; {QUICK}""",
                server=f"location /auth {{ proxy_pass http://{auth}; }}",
                http="limit_req_zone $host zone=one:32k rate=1r/m;"
                     "limit_conn_zone $host zone=only:32k;")
    assert nginx.get("/x").status == 200
    assert [hit.uri for hit in api.hits] == ["/again/x"] * 3
    assert len(auth.hits) == 1
    nginx.stop()
    assert len(nginx.access_log()) == 1
