"""Beside the third-party modules that Debian packages.

What such a module handles must come out as in an nginx without this one. Where it only filters,
balances or makes a subrequest, the upstream of a *_pass is still retried.
"""

import re
from dataclasses import dataclass, replace

import pytest

from support.binary import LOAD_MODULE, load_debian_modules, needs_debian_modules
from support.config import QUICK
from support.memcached import Answer, MemcachedUpstream
from support.scgi import ScgiUpstream
from support.steps import CLOSE, Reply
from support.upstream import Upstream, group

pytestmark = needs_debian_modules

FILES = {
    "brotli": "ngx_http_brotli_filter",
    "echo": "ngx_http_echo",
    "fair": "ngx_http_upstream_fair",
    "fancyindex": "ngx_http_fancyindex",
    "headers_more": "ngx_http_headers_more_filter",
    "lua": "ndk_http ngx_http_lua",
    "memc": "ngx_http_memc",
    "nchan": "ngx_nchan",
    "njs": "ngx_http_js",
    "perl": "ngx_http_perl",
    "purge": "ngx_http_cache_purge",
    "set_misc": "ndk_http ngx_http_set_misc",
    "srcache": "ngx_http_srcache_filter",
    "subs": "ngx_http_subs_filter",
    "uploadprogress": "ngx_http_uploadprogress",
}

NJS = """
function shout(r) { r.return(200, r.requestText.toUpperCase()); }
function count(r) { r.subrequest('/incr', reply => r.return(200, `status ${reply.status}`)); }
export default {shout, count};
"""


@dataclass
class Case:
    """A site, the requests that it gets, and a piece of each response as `status headers body`.

    `api` is the script of an HTTP upstream, which /api leads to. `store` is that of a memcached,
    which /incr leads to if memc is loaded. A request is `method uri [body]`.
    """

    modules: str
    location: str
    exchanges: list
    server: str = ""
    http: str = ""
    balancer: str = ""
    api: tuple = (200,)
    store: tuple = ()


PROXY = "proxy_pass http://api;"
INCR = "set $memc_cmd incr; set $memc_key visits; set $memc_value 1; memc_pass store;"
# With proxy_cache, Debian 12's ngx_cache_purge crashes in stock nginx.
ZONE = "scgi_cache_path cache keys_zone=pages:1m;"
CACHED = """scgi_pass api; scgi_cache pages; scgi_cache_key $uri; scgi_cache_valid 1h;
    scgi_param REQUEST_METHOD $request_method; scgi_param REQUEST_URI $request_uri;"""
PURGE = "location ~ ^/purge(/.*) { scgi_cache_purge pages $1; }"
NOT_CACHED = "<h1>4"  # 404, or 412 in later versions
SRCACHE = f"{PROXY} srcache_fetch GET /memc; srcache_store PUT /memc;"
MEMC = "location /memc { internal; set $memc_key page; memc_pass store; }"
CHANNEL = "nchan_channel_id news;"
OLD, NEW = Reply(body=b"old"), Reply(body=b"new")
REDACT = """ngx.req.read_body()
    ngx.req.set_body_data((ngx.var.request_body:gsub("secret", "hidden")))"""

NOT_OURS = {
    "memc incr": Case("memc", INCR, [("GET /", "201")], store=(Answer(b"5"),)),
    "memc incr, reply lost": Case("memc", INCR, [("GET /", "502")]),
    "memc incr in an if": Case("memc", f"{PROXY} if ($arg_count) {{ {INCR} }}", [
        ("GET /?count=1", "502"), ("GET /", "upstream 200")]),
    "memc incr after proxy_pass": Case("memc", f"{PROXY} {INCR}", [("GET /", "502")]),
    "memc incr to a variable": Case(
        "memc", "set $to store;" + INCR.replace("pass store", "pass $to"), [("GET /", "502")]),
    "memc incr behind X-Accel-Redirect": Case(
        "memc", PROXY, [("GET /", "502")], api=(Reply(200, {"X-Accel-Redirect": "/incr"}),)),
    "memc incr beside memcached_pass": Case(
        "memc", "set $memcached_key page; memcached_pass store; error_page 404 = /incr;",
        [("GET /", "502")], store=(Answer(b"END"), CLOSE)),
    "memc incr with a fallback": Case(
        "memc", f"{INCR} error_page 502 = /api;", [("GET /", "upstream 200")]),
    "memc incr from Lua": Case(
        "memc lua", 'content_by_lua_block { ngx.exec("/incr") }', [("GET /", "502")]),
    "memc incr from njs": Case("memc njs", "js_content app.count;", [("GET /", "status 502")]),
    "memc set": Case("memc", "set $memc_key page; memc_pass store;", [
        ("PUT / text", "201"), ("DELETE /", "502")], store=(Answer(b"STORED"), CLOSE)),
    "srcache, store broken": Case("srcache memc", SRCACHE, [("GET /", "upstream 200")], MEMC),
    "srcache hit": Case("srcache memc", SRCACHE, [("GET /", "kept")], MEMC, store=(
        Answer(b"VALUE page 0 23", b"HTTP/1.1 200 OK", b"", b"kept", b"END"),)),
    "purge location": Case("purge", CACHED, [
        ("GET /a", "old"), ("GET /a", "old"), ("GET /purge/a", "Successful purge"),
        ("GET /purge/a", NOT_CACHED), ("GET /a", "new")], PURGE, ZONE, api=(OLD, NEW)),
    "purge method": Case("purge", f"{CACHED} scgi_cache_purge PURGE from 127.0.0.0/8;", [
        ("GET /a", "old"), ("GET /a", "old"), ("PURGE /a", "Successful purge"),
        ("PURGE /a", NOT_CACHED), ("GET /a", "new")], http=ZONE, api=(OLD, NEW)),
    "echo": Case("echo", "echo one; echo_flush; echo_sleep 0.001; echo two;", [
        ("GET /", "one\ntwo")]),
    "echo 503": Case("echo", "echo_status 503; echo busy;", [("GET /", "busy")]),
    "echo body": Case("echo", "echo_read_request_body; echo_request_body;", [
        ("DELETE / order", "order")]),
    "echo unread body": Case("echo", 'echo "[$request_body]";', [("DELETE / order", "[]")]),
    "echo file": Case("echo", "echo_location /file.txt; echo end;", [("GET /", "staticend")]),
    "perl": Case("perl", """perl 'sub {
        my $r = shift; $r->send_http_header; $r->sendfile("html/file.txt"); return 0; }';""", [
        ("GET /", "static")]),
    "perl body": Case("perl", """perl 'sub { shift->has_request_body(sub {
        my $r = shift; $r->send_http_header; $r->print(uc $r->request_body); return 0; });
        return 0; }';""", [("DELETE / order", "ORDER")]),
    "nchan": Case("nchan", f"nchan_subscriber longpoll; {CHANNEL}", [
        ("POST /publish hello", "202"), ("GET /", "hello"), ("DELETE /publish", "200")],
        f"location /publish {{ nchan_publisher; {CHANNEL} }}"),
    "fancyindex": Case("fancyindex", "fancyindex on; fancyindex_time_format -;", [
        ("GET /", "file.txt")]),
    "uploadprogress report": Case("uploadprogress", "report_uploads uploads;", [
        ("GET /?X-Progress-ID=1", "starting")], http="upload_progress uploads 1m;"),
    "njs body": Case("njs", "js_content app.shout;", [("DELETE / order", "ORDER")]),
    "lua after proxy_pass": Case("lua", f'{PROXY} content_by_lua_block {{ ngx.print("own") }}', [
        ("GET /", "own")]),
    "lua socket": Case("lua", "content_by_lua_block { ngx.print((ngx.req.socket():receive(5))) }", [
        ("DELETE / order", "order")]),
    "lua redacts $request_body": Case(
        "lua", f"content_by_lua_block {{ {REDACT} ngx.print(ngx.var.request_body) }}",
        [("POST / a=secret", "a=hidden")]),
    "lua redacts $request_body for a proxy": Case(
        "lua", f"""{PROXY} access_by_lua_block {{ {REDACT} }}
        header_filter_by_lua_block {{ ngx.header.Sent = ngx.var.request_body }}""",
        [("POST / a=secret", "a=hidden"), ("DELETE / a=secret", "a=hidden")]),
    "lua reads $request_body early": Case("lua", """content_by_lua_block {
        local early = ngx.var.request_body
        ngx.req.read_body()
        ngx.print(early, " then ", ngx.var.request_body) }""", [
        ("DELETE / order", "nil then order")]),
    "lua draws $request_id twice": Case(
        "lua", "content_by_lua_block { ngx.print(ngx.var.request_id == ngx.var.request_id) }",
        [("GET /", "false")]),
}

FLAKY = (503, CLOSE, Reply(200, {"Content-Type": "text/html"}, b"some words " * 10))
WORDS = [("GET /", "some words")]

RETRIED = {
    "brotli": Case("brotli", f"{PROXY} brotli on;", [("GET /", "Content-Encoding: br")]),
    "echo around": Case("echo", f"{PROXY} echo_before_body -n [; echo_after_body -n ];", [
        ("GET /", "[" + "some words " * 10 + "]")]),
    "echo exec": Case("echo", "echo_exec /api;", WORDS),
    "echo location": Case("echo", "echo_location /api; echo end;", [("GET /", "words end")]),
    "echo async": Case("echo", "echo_location_async /api; echo end;", [("GET /", "words end")]),
    "echo subrequest body": Case("echo", "echo_subrequest DELETE /api -b question;", WORDS),
    "echo subrequest file": Case("echo", "echo_subrequest DELETE /api -f html/file.txt;", WORDS),
    "fair": Case("fair", PROXY, WORDS, balancer="fair;"),
    "headers_more": Case(
        "headers_more", f'{PROXY} more_set_input_headers "In: 1"; more_set_headers "Out: $status";',
        [("GET /", "Out: 200")]),
    "nchan authorisation": Case(
        "nchan", f"nchan_publisher; {CHANNEL} nchan_authorize_request /api;",
        [("POST / hello", "202")]),
    "perl redirect": Case("perl", """perl 'sub { shift->internal_redirect("/api"); 0 }';""", WORDS),
    "perl variable": Case("perl", f"{PROXY} proxy_set_header Call $call;", WORDS,
                          http="perl_set $call 'sub { ++$main::calls }';"),
    "purge location": Case("purge", CACHED, WORDS * 2, PURGE, ZONE),
    "purge method": Case("purge", f"{CACHED} scgi_cache_purge PURGE from 127.0.0.0/8;",
                         [*WORDS, ("PURGE /", "Successful purge")], http=ZONE),
    "set_misc": Case(
        "set_misc", f"set_secure_random_alphanum $once 16; {PROXY} proxy_set_header Once $once;",
        WORDS),
    "srcache": Case("srcache memc", SRCACHE, WORDS, MEMC,
                    store=(Answer(b"END"), Answer(b"STORED"))),
    "subs": Case("subs", f"{PROXY} subs_filter words text;", [("GET /", "some text")]),
    "uploadprogress": Case("uploadprogress", f"{PROXY} track_uploads uploads 1s;", [
        ("DELETE /?X-Progress-ID=1 order", "some words")], http="upload_progress uploads 1m;"),
}

SET_UPS = {
    "only loaded": "",
    "retry on": QUICK,
    "dry run": f"{QUICK} retry_dry_run on;",
    "every hook": f"{QUICK} retry_request_buffering on; retry_bypass 0; retry_hold on failures=1;",
}

VARYING = {"date", "etag", "last-modified"}
NCHAN_TIMES = r"last (message id|requested): .*"


@dataclass
class Result:
    responses: list
    api: list
    store: list
    logged: int


def exchange(client, request):
    method, uri, *body = request.split(" ", 2)
    response = client.send(method, uri, {"Accept-Encoding": "br"},
                           body[0].encode() if body else None).response()
    headers = [f"{name}: {value}" for name, value in response.headers.items()
               if name.lower() not in VARYING]
    body = re.sub(NCHAN_TIMES, "", response.body.decode("latin-1"))
    return f"{response.status} {headers} {body}"


@pytest.fixture(params=["loaded first", "loaded last"])
def play(request, make_nginx, upstream):
    """Plays a case in a new nginx, which lacks the module if there are no settings."""
    def with_settings(case, settings=None):
        kind = ScgiUpstream if "scgi_pass" in case.location else Upstream
        nginx, api = make_nginx(), upstream(*case.api, kind=kind)
        store = upstream(*case.store, kind=MemcachedUpstream)
        nginx.write("html/file.txt", "static")
        nginx.write("app.js", NJS)
        modules = case.modules.split()
        load = [load_debian_modules(*FILES[name].split()) for name in modules]
        if settings is not None:
            load.insert(0 if request.param == "loaded first" else len(load), LOAD_MODULE)
        nginx.start(
            case.location, load="".join(load),
            server=f"""{case.server} location /file.txt {{ }}
                location /api {{ {PROXY} }}
                location /incr {{ {INCR if "memc" in modules else ""} }}""",
            http=f"""{settings or ""} {case.http} {"js_import app.js;" * ("njs" in modules)}
                {group(api, balancer=case.balancer)} {group(store, name="store")}""")

        responses = [exchange(nginx.connect(), each) for each, _ in case.exchanges]
        nginx.stop()
        for response, (_, piece) in zip(responses, case.exchanges):
            assert piece in response, settings
        return Result([each.replace(str(nginx.dir), "") for each in responses],
                      [(hit.head, hit.body) for hit in api.hits],
                      [(hit.method, hit.uri) for hit in store.hits],
                      len(nginx.retry_lines() + nginx.gave_up_lines()))
    return with_settings


@pytest.mark.parametrize("name", NOT_OURS)
def test_another_modules_request_is_as_without_the_module(play, name):
    stock = play(NOT_OURS[name])
    assert {set_up: play(NOT_OURS[name], settings) for set_up, settings in SET_UPS.items()} == \
        dict.fromkeys(SET_UPS, stock)


@pytest.mark.parametrize("name", RETRIED)
def test_a_retried_request_ends_as_one_that_met_no_failure(play, name):
    stock = play(replace(RETRIED[name], api=FLAKY[-1:]))
    retried = play(replace(RETRIED[name], api=FLAKY), QUICK)
    assert (retried.responses, retried.store) == (stock.responses, stock.store)
    assert retried.api == retried.api[:1] * 3
    assert [body for _, body in retried.api[:1]] == [body for _, body in stock.api]


@pytest.mark.parametrize("name", RETRIED)
def test_a_dry_run_leaves_it_as_without_the_module(play, name):
    case = replace(RETRIED[name], api=FLAKY[:1], exchanges=[(RETRIED[name].exchanges[0][0], "")])
    stock, dry = play(case), play(case, SET_UPS["dry run"])
    assert (dry.responses, dry.store, len(dry.api)) == (stock.responses, stock.store, 1)
