"""auth_request, SSI, slice, mirror and post_action."""

import re

import pytest

from support.config import HTTP11, PARKED, QUICK
from support.hedging import HEDGED
from support.steps import CLOSE, HANG, MAINTENANCE, Reply
from support.upstream import all_hits, group

PAGE = bytes(range(256)) * 12


def guarded(nginx, api, auth, settings=QUICK):
    nginx.start(f"auth_request /auth; proxy_pass http://{api};", server=f"""
        location /auth {{
            proxy_pass http://{auth}; {settings}
            proxy_pass_request_body off; proxy_set_header Content-Length "";
        }}""")


@pytest.mark.parametrize("verdict, hits", [(200, 1), (401, 0), (403, 0)])
def test_auth_request_is_retried_as_the_get_that_it_sends(nginx, upstream, verdict, hits):
    api, auth = upstream(), upstream(503, CLOSE, verdict)
    guarded(nginx, api, auth)
    assert nginx.request("POST", body=b"order").status == verdict
    assert [hit.method for hit in auth.hits] == ["GET"] * 3
    assert [hit.body for hit in api.hits] == [b"order"] * hits


@pytest.mark.parametrize("failure", [503, CLOSE])
@pytest.mark.parametrize("setting", [
    "", "retry_exhausted pass;", "retry_max 0;", "retry_hold on failures=1 queue=0;"])
def test_a_failed_auth_upstream_never_lets_a_request_in(nginx, upstream, failure, setting):
    api, auth = upstream(), upstream(failure)
    guarded(nginx, api, auth, f"{QUICK} {setting}")
    assert nginx.statuses(3) == {500}
    assert api.hits == []


def test_a_subrequest_that_sends_a_write_is_not_retried(nginx, upstream):
    auth = upstream(503, 200)
    guarded(nginx, upstream(), auth, f"{QUICK} proxy_method POST;")
    assert nginx.get().status == 500
    assert [hit.method for hit in auth.hits] == ["POST"]


def test_a_client_that_leaves_while_auth_request_waits_ends_it(nginx, upstream):
    api, auth = upstream(), upstream(503, 200)
    guarded(nginx, api, auth, PARKED)
    client = nginx.send()
    nginx.wait_for_waiting(1)
    client.close()
    nginx.wait_for_waiting(0)
    nginx.stop()
    assert (len(auth.hits), api.hits) == (1, [])


def test_auth_request_set_reads_the_last_attempt(nginx, upstream):
    api = upstream(503, 200)
    auth = upstream(Reply(503, {"User": "nobody"}), 503, Reply(200, {"User": "ada"}))
    nginx.start(f"""auth_request /auth; auth_request_set $user $upstream_http_user;
        proxy_set_header User $user; proxy_pass http://{api};""", http=QUICK,
                server=f"location /auth {{ proxy_pass http://{auth}; }}")
    assert nginx.get().status == 200
    assert [hit.headers["User"] for hit in api.hits] == ["ada", "ada"]
    assert nginx.access_log()[0]["retry_count"] == "1"
    assert len({line["trace_id"] for line in nginx.retry_lines(3)}) == 1


def include(nginx, page, locations):
    nginx.write("html/page.html", re.sub(r"\[(.*?)\]", r"<!--# include \1 -->", page))
    nginx.start("ssi on;", server=locations)


@pytest.mark.parametrize("wait", ["", 'wait="yes"'])
def test_includes_keep_their_order_and_their_own_settings(nginx, upstream, wait):
    slow, off, quick = upstream(503, CLOSE, Reply(body=b"A")), upstream(503), \
        upstream(502, Reply(body=b"C"))
    include(nginx, f'1 [virtual="/a" {wait}] 2 [virtual="/b"] 3 [virtual="/c"] 4', f"""
        location /a {{ proxy_pass http://{slow}; retry on; retry_backoff base=30ms; }}
        location /b {{ proxy_pass http://{off}; }}
        location /c {{ proxy_pass http://{quick}; {QUICK} }}""")
    assert nginx.get("/page.html").text == "1 A 2 upstream 503 3 C 4"
    assert [len(each.hits) for each in (slow, off, quick)] == [3, 1, 2]


@pytest.mark.parametrize("passing", [
    "proxy_pass http://{}; proxy_set_header Wanted $uri;",
    "set $wanted $uri; proxy_pass http://{}; proxy_set_header Wanted $wanted;",
    "set $wanted $uri; proxy_pass http://{}$wanted; proxy_set_header Wanted $wanted;"])
def test_the_hedge_of_an_include_asks_for_that_include(nginx, upstream, passing):
    stalling = ["/part/a"]

    def answer(hit):
        wanted = hit.headers["Wanted"]
        return HANG if wanted in stalling and stalling.pop() else Reply(body=wanted.encode())

    api = upstream(answer)
    include(nginx, '[virtual="/part/a"] [virtual="/part/b"]',
            f"location /part {{ {passing.format(api)} {HEDGED} }}")
    assert nginx.get("/page.html").text == "/part/a /part/b"


def test_a_rebuilt_include_does_not_get_the_query_of_another(nginx, upstream):
    api = upstream(lambda hit: 503 if hit.headers["Attempt"] == "1" else Reply(
        body=f"({hit.headers['Query']})".encode()))
    include(nginx, '[virtual="/a"] [virtual="/b?query"]', f"""
        location /a {{ proxy_pass http://{api}; retry on; retry_backoff base=30ms;
            proxy_set_header Attempt $retry_attempt; proxy_set_header Query $args; }}
        location /b {{ return 200 $args; }}""")
    assert nginx.get("/page.html").text == "(None) query"


def test_the_hedge_of_a_mirrored_request_is_not_the_mirrors(nginx, upstream):
    api, copy = upstream(HANG, 200), upstream()
    nginx.start(f"mirror /copy; proxy_pass http://{api}; proxy_set_header Wanted $uri; {HEDGED}",
                server=f"location /copy {{ proxy_pass http://{copy}; proxy_set_header Own $uri; }}")
    assert nginx.get("/page").status == 200
    assert [hit.headers["Wanted"] for hit in api.hits] == ["/page", "/page"]


def test_an_include_into_a_variable_gets_the_last_attempt_only(nginx, upstream):
    include(nginx, '[virtual="/a" set="part"](<!--# echo var="part" -->)',
            f"location /a {{ proxy_pass http://{upstream(503, 200)}; {QUICK} }}")
    assert nginx.get("/page.html").text == "(upstream 200)"


def test_an_include_that_gives_up_gets_nginxs_own_503(nginx, upstream):
    api = upstream(502)
    include(nginx, '1 [virtual="/a"] 2', f"location /a {{ proxy_pass http://{api}; {QUICK} }}")
    response = nginx.get("/page.html")
    assert response.status == 200 and "Retry-Exhausted" not in response.headers
    assert re.fullmatch(r"1 <html>.*503 Service Temporarily Unavailable.* 2", response.text, re.S)
    assert len(api.hits) == 4


@pytest.mark.parametrize("failure, text", [(CLOSE, "spare"), (MAINTENANCE, "<p>Back at noon")])
def test_an_include_keeps_the_sites_own_error_handling(nginx, upstream, failure, text):
    api = upstream(failure)
    include(nginx, '1 [virtual="/a"] 2', f"""
        location /a {{ proxy_pass http://{api}; {QUICK} error_page 502 = @spare; }}
        location @spare {{ return 200 spare; }}""")
    response = nginx.get("/page.html")
    assert response.text == f"1 {text} 2" and "Retry-Exhausted" not in response.headers
    assert len(api.hits) == 4


def test_a_client_that_leaves_ends_every_waiting_include(nginx, upstream):
    api = upstream(503)
    include(nginx, '[virtual="/a"] [virtual="/a"] [virtual="/a"]',
            f"location /a {{ proxy_pass http://{api}; {PARKED} }}")
    client = nginx.send("GET", "/page.html")
    nginx.wait_for_waiting(3)
    client.close()
    nginx.wait_for_waiting(0)
    assert len(api.hits) == 3


def byte_range(hit):
    first, last = map(int, re.findall(r"\d+", hit.headers["Range"]))
    return Reply(206, {"Content-Range": f"bytes {first}-{last}/{len(PAGE)}"}, PAGE[first:last + 1])


@pytest.mark.parametrize("cache", ["", "proxy_cache pages; proxy_cache_key $slice_range;"])
def test_each_slice_is_retried(nginx, upstream, cache):
    api = upstream(503, byte_range, CLOSE, 503, byte_range, 503, byte_range)
    nginx.start(f"slice 1k; proxy_set_header Range $slice_range; proxy_pass http://{api}; {QUICK}"
                f"proxy_cache_valid 206 1h; {cache}",
                http="proxy_cache_path cache keys_zone=pages:1m;")
    assert nginx.get().body == PAGE
    assert [hit.headers["Range"] for hit in api.hits] == \
        ["bytes=0-1023"] * 2 + ["bytes=1024-2047"] * 3 + ["bytes=2048-3071"] * 2


def test_a_slice_that_gives_up_cuts_the_response_short(nginx, upstream):
    api = upstream(byte_range, 503)
    nginx.start(f"slice 1k; proxy_set_header Range $slice_range; proxy_pass http://{api}; {QUICK}")
    with pytest.raises(EOFError):
        nginx.get()
    assert len(api.hits) == 5


def test_a_mirror_is_not_retried_and_gets_one_copy(nginx, upstream):
    api, copy = upstream(503, 503, 200), upstream(503)
    nginx.start(f"mirror /copy; proxy_pass http://{api};", http=QUICK,
                server=f"location /copy {{ proxy_pass http://{copy}; }}")
    assert nginx.request("DELETE", body=b"order").status == 200
    nginx.stop()
    assert [hit.body for hit in api.hits] == [b"order"] * 3
    assert [hit.body for hit in copy.hits] == [b"order"]


@pytest.fixture
def mirrored(nginx, upstream):
    """A request's access log line comes once its mirror has ended."""
    def to(*servers, settings="", target="copy"):
        nginx.start(f"mirror /copy; set $group copy; proxy_pass http://{upstream()};",
                    http=QUICK + group(*servers, name="copy", extra="keepalive 2;"),
                    server=f"location /copy {{ proxy_pass http://{target}; {HTTP11} {settings} }}")
    return to


@pytest.mark.parametrize("target", ["copy", "$group"])
@pytest.mark.parametrize("failure, settings", [
    (CLOSE, ""), (HANG, "proxy_read_timeout 200ms;"), (503, "proxy_next_upstream http_503;"),
], ids=["closed", "timeout", "503"])
def test_a_mirrored_write_arrives_once(nginx, upstream, mirrored, failure, settings, target):
    first, second = upstream(failure), upstream(failure)
    mirrored(first, second, settings=settings, target=target)
    assert nginx.request("PUT", body=b"order").status == 200
    assert nginx.outcomes() == ["ok"]
    assert [hit.body for hit in all_hits(first, second)] == [b"order"]
    assert nginx.retry_lines() == nginx.gave_up_lines() == []
    assert nginx.metrics().requests() == 1


def test_a_mirrored_write_on_a_pooled_connection_that_dies_arrives_once(nginx, upstream, mirrored):
    copy = upstream(204, CLOSE, 204)  # A mirror keeps its connection only if there is no body.
    mirrored(copy)
    for number in (1, 2):
        assert nginx.request("PUT", body=b"%d" % number).status == 200
        nginx.access_log(number)
    assert [(hit.body, hit.connection) for hit in copy.hits] == [(b"1", 1), (b"2", 1)]


def test_a_mirrored_write_that_was_not_sent_fails_over(nginx, upstream, port, mirrored):
    copy = upstream()
    mirrored(port(), copy)
    assert nginx.request("PUT", body=b"order").status == 200
    nginx.access_log()
    assert [hit.body for hit in copy.hits] == [b"order"]


@pytest.mark.parametrize("method, settings", [
    ("GET", ""), ("PUT", "retry off;"), ("PUT", "retry_dry_run on;"), ("PUT", "retry_bypass 1;")])
def test_otherwise_a_mirror_fails_over_as_in_stock_nginx(
        nginx, upstream, mirrored, method, settings):
    first, second = upstream(CLOSE), upstream(CLOSE)
    mirrored(first, second, settings=settings)
    assert nginx.request(method, body=b"order").status == 200
    nginx.access_log()
    assert (len(first.hits), len(second.hits)) == (1, 1)
    assert nginx.retry_lines() == nginx.gave_up_lines() == []
    assert nginx.metrics().requests() == 1


@pytest.mark.parametrize("script, status", [((503, 200), 200), ((503,), 503)])
def test_post_action_runs_once_after_the_last_attempt(nginx, upstream, script, status):
    api, audit = upstream(*script), upstream()
    nginx.start(f"post_action /audit; proxy_pass http://{api};", http=QUICK,
                server=f"location /audit {{ proxy_pass http://{audit}; }}")
    assert nginx.get().status == status
    nginx.stop()
    assert len(audit.hits) == 1 and audit.hits[0].time > api.hits[-1].time


def test_post_action_runs_once_when_the_client_leaves_during_a_wait(nginx, upstream):
    api, audit = upstream(503), upstream()
    nginx.start(f"post_action /audit; proxy_pass http://{api}; {PARKED}",
                server=f"location /audit {{ proxy_pass http://{audit}; }}")
    client = nginx.send()
    nginx.wait_for_waiting(1)
    client.close()
    nginx.wait_for_waiting(0)
    nginx.stop()
    assert (len(api.hits), len(audit.hits)) == (1, 1)


def test_the_upstream_of_post_action_is_retried(nginx, upstream):
    audit = upstream(503, 200)
    nginx.start("post_action /audit; return 200 done;",
                server=f"location /audit {{ proxy_pass http://{audit}; {QUICK} }}")
    assert nginx.get().text == "done"
    nginx.stop()
    assert len(audit.hits) == 2
