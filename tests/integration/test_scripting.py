"""Retries beside Debian's Lua and njs modules."""

import pytest

from support.binary import load_debian_modules, needs_debian_modules
from support.config import QUICK
from support.http2 import Http2Upstream
from support.steps import CLOSE
from support.upstream import all_hits

pytestmark = needs_debian_modules

NJS = """
function redirect(r) { r.internalRedirect('/api'); }
function redirect_later(r) { setTimeout(() => r.internalRedirect('@api'), 1); }
function redirect_to_file(r) { r.internalRedirect('/file.txt'); }
function answer(r) { r.return(200, 'own'); }
function capture(r) { r.subrequest('/api', reply => r.return(200, reply.responseText)); }
function detach(r) { r.subrequest('/api', {detached: true}); r.return(200, 'own'); }
function shout(r, data, flags) { r.sendBuffer(data.toUpperCase(), flags); }
function ask(r) {
    r.subrequest('/api', {method: 'DELETE', body: 'question'.repeat(Number(r.args.times))},
                 reply => r.return(200, reply.responseText));
}
function tell(r) {
    r.subrequest('/api', {method: 'PUT', body: 'order', detached: true});
    r.return(200, 'own');
}
export default {
    redirect, redirect_later, redirect_to_file, answer, capture, detach, shout, ask, tell};
"""


@pytest.fixture
def start(nginx):
    def with_scripts(api, location, settings="", to_api="proxy_pass http://api;"):
        nginx.write("html/file.txt", "static")
        nginx.write("app.js", NJS)
        modules = ["ngx_http_js"] if "js_" in location else ["ndk_http", "ngx_http_lua"]
        imports = "js_import app.js;" if "js_" in location else ""
        nginx.start(location, main=load_debian_modules(*modules),
                    http=f"{QUICK} {imports} upstream api {{ server {api}; {settings} }}",
                    server=f"""
                        location /file.txt {{ }}
                        location /api {{ {to_api} }}
                        location @api {{ {to_api} }}""")
    return with_scripts


REACH_THE_UPSTREAM = [
    'content_by_lua_block { ngx.exec("/api") }',
    'content_by_lua_block { ngx.exec("@api") }',
    'content_by_lua_block { ngx.sleep(0.001) ngx.exec("/api") }',
    'content_by_lua_block { ngx.req.read_body() ngx.exec("@api") }',
    'access_by_lua_block { ngx.exec("/api") }',
    'rewrite_by_lua_block { ngx.req.set_uri("/api", true) }',
    'access_by_lua_block { ngx.sleep(0.001) ngx.req.read_body() } proxy_pass http://api;',
    "js_content app.redirect;",
    "js_content app.redirect_later;",
]


@pytest.mark.parametrize("handler", [
    *REACH_THE_UPSTREAM,
    'content_by_lua_block { ngx.print(ngx.location.capture("/api").body) }',
    "js_content app.capture;",
])
def test_an_upstream_behind_a_handler_is_retried(nginx, upstream, start, handler):
    api = upstream(503, CLOSE, 200)
    start(api, handler)
    assert nginx.get().text == "upstream 200"
    assert len(api.hits) == 3


@pytest.mark.parametrize("handler", [
    *REACH_THE_UPSTREAM,
    'access_by_lua_block { ngx.req.set_method(ngx.HTTP_GET) } proxy_pass http://api;',
    """content_by_lua_block {
        ngx.req.read_body()
        ngx.print(ngx.location.capture("/api", {method = ngx.HTTP_POST}).body)
    }""",
])
def test_a_write_behind_a_handler_arrives_once(nginx, upstream, start, handler):
    api = upstream(503, 200)
    start(api, handler)
    assert nginx.request("POST", body=b"order").text == "upstream 503"
    assert [hit.body for hit in api.hits] == [b"order"]


@pytest.mark.parametrize("handler, status, text", [
    ('content_by_lua_block { ngx.print("own") }', 200, "own"),
    ('content_by_lua_block { ngx.sleep(0.001) ngx.print("own") }', 200, "own"),
    ('content_by_lua_block { ngx.exec("/file.txt") }', 200, "static"),
    ('content_by_lua_block { ngx.redirect("/elsewhere") }', 302, "302 Found"),
    ("content_by_lua_block { ngx.exit(503) }", 503, "503 Service"),
    ("js_content app.answer;", 200, "own"),
    ("js_content app.redirect_to_file;", 200, "static"),
])
def test_a_handler_without_an_upstream_is_as_it_was(nginx, port, start, handler, status, text):
    start(port(), handler)
    client = nginx.connect()
    for _ in range(2):
        response = client.send().response()
        assert response.status == status and text in response.text
    assert nginx.retry_lines() == []


@pytest.mark.parametrize("times", [1, 20_000])
@pytest.mark.parametrize("protocol", ["http", "https", "grpc"])
def test_the_body_of_an_njs_subrequest_is_replayed(nginx, upstream, start, tls, protocol, times):
    options = {"https": {"tls": tls}, "grpc": {"kind": Http2Upstream}}.get(protocol, {})
    api = upstream(503, CLOSE, 200, **options)
    start(api, "js_content app.ask;",
          to_api="grpc_pass api;" if protocol == "grpc" else f"proxy_pass {protocol}://api;")
    assert nginx.get(f"/?times={times}").text == "upstream 200"
    assert [hit.body == b"question" * times for hit in api.hits] == [True] * 3


MAKE_A_BODY = {
    "built": """ngx.req.read_body() ngx.req.init_body()
        ngx.req.append_body("sta") ngx.req.append_body("tic") ngx.req.finish_body()""",
    "built in a file": """ngx.req.read_body() ngx.req.init_body(4)
        ngx.req.append_body("sta") ngx.req.append_body("tic") ngx.req.finish_body()""",
    "built from the socket": """local client = ngx.req.socket() ngx.req.init_body()
        ngx.req.append_body("sta" .. client:receive(5):sub(3)) ngx.req.finish_body()""",
    "data": 'ngx.req.read_body() ngx.req.set_body_data("static")',
    "file": 'ngx.req.read_body() ngx.req.set_body_file(ngx.config.prefix() .. "html/file.txt")',
}


@pytest.mark.parametrize("script", MAKE_A_BODY)
@pytest.mark.parametrize("handler", [
    'content_by_lua_block { %s ngx.exec("/api") }',
    'content_by_lua_block { %s ngx.exec("@api") }',
    "access_by_lua_block { %s } proxy_pass http://api;",
], ids=["exec", "exec named", "access"])
def test_a_body_that_lua_made_is_sent_and_replayed(nginx, upstream, start, handler, script):
    api = upstream(503, CLOSE, 200)
    start(api, handler % MAKE_A_BODY[script])
    assert nginx.request("DELETE", body=b"antic").text == "upstream 200"
    assert [hit.body for hit in api.hits] == [b"static"] * 3


def test_the_body_of_a_capture_is_replayed(nginx, upstream, start):
    api = upstream(503, CLOSE, 200)
    start(api, """content_by_lua_block {
        ngx.print(ngx.location.capture("/api", {method = ngx.HTTP_DELETE, body = "question"}).body)
    }""")
    assert nginx.get().text == "upstream 200"
    assert [hit.body for hit in api.hits] == [b"question"] * 3


def test_a_detached_write_arrives_once(nginx, upstream, start):
    first, second = upstream(CLOSE), upstream(CLOSE)
    start(first, "js_content app.tell;", f"server {second};")
    assert nginx.get().text == "own"
    nginx.stop()
    assert [hit.body for hit in all_hits(first, second)] == [b"order"]


def test_parallel_captures_are_retried_each_by_itself(nginx, upstream, start):
    api = upstream(503, 503, 503, 200)
    start(api, """content_by_lua_block {
        local a, b = ngx.location.capture_multi{{"/api"}, {"/api"}}
        ngx.print(a.body, ", ", b.body)
    }""")
    assert nginx.get().text == "upstream 200, upstream 200"
    assert len(api.hits) == 5


def test_a_detached_subrequest_is_not_retried(nginx, upstream, start):
    api = upstream(503, 200)
    start(api, "js_content app.detach;")
    assert nginx.get().text == "own"
    nginx.stop()
    assert len(api.hits) == 1


@pytest.mark.parametrize("filter_", [
    "body_filter_by_lua_block { ngx.arg[1] = ngx.arg[1]:upper() }", "js_body_filter app.shout;"])
def test_a_scripted_filter_sees_only_the_last_attempt(nginx, upstream, start, filter_):
    start(upstream(503, CLOSE, 200), f"proxy_pass http://api; {filter_}")
    assert nginx.get().text == "UPSTREAM 200"


def balancer(*choices, then=""):
    """Picks the nth of these upstreams at its nth call, and the last from then on."""
    ports = ", ".join(str(each.at.number) for each in choices)
    return f"""balancer_by_lua_block {{
        local balancer, ports = require("ngx.balancer"), {{{ports}}}
        ngx.ctx.calls = (ngx.ctx.calls or 0) + 1
        assert(balancer.set_current_peer("127.0.0.1", ports[math.min(ngx.ctx.calls, #ports)]))
        {then}
    }}"""


def test_a_lua_balancer_chooses_the_server_of_each_attempt(nginx, upstream, port, start):
    bad, good = upstream(503), upstream()
    start(port(), "proxy_pass http://api;", balancer(bad, good, then="""
        ngx.log(ngx.ERR, "attempt ", ngx.var.retry_attempt, " after ",
                (select(2, balancer.get_last_failure())))"""))
    assert nginx.get().status == 200
    assert (len(bad.hits), len(good.hits)) == (1, 1)
    assert "attempt 2 after 503" in nginx.error_log


def test_a_lua_balancer_that_always_offers_a_dead_server_is_given_up_on(nginx, upstream, start):
    dead = upstream(closed=True)
    start(dead, "proxy_pass http://api; retry_hold off;", f"server {dead}; {balancer(dead)}")
    assert nginx.get().problem()["attempts"] == 4
    assert nginx.error_log.count("connect() failed") < 20


@pytest.mark.parametrize("refusals, statuses", [(0, "503, 200"), (1, "503, 502, 200")])
def test_a_lua_balancer_can_recreate_the_request(nginx, upstream, start, refusals, statuses):
    api = upstream(503, 200)
    start(api, 'set $call ""; proxy_pass http://api; proxy_set_header Call $call;',
          balancer(api, *[upstream(closed=True)] * refusals, api, then="""
              ngx.var.call = ngx.ctx.calls
              balancer.set_more_tries(1)
              assert(balancer.recreate_request())"""))
    assert nginx.get().status == 200
    assert [hit.headers["Call"] for hit in api.hits] == ["1", str(2 + refusals)]
    assert nginx.access_log()[0]["upstream_status"] == statuses
