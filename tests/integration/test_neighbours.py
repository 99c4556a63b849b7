"""Internal redirects, limits and filters around a retried request."""

import gzip
import time

import pytest

from support.config import QUICK
from support.steps import CLOSE, Reply
from support.waiting import lasted


@pytest.mark.parametrize("last, text", [(200, "upstream 200"), (404, "own page")])
def test_proxy_intercept_errors_sees_only_the_last_attempt(nginx, upstream, last, text):
    api = upstream(503, 502, last)
    nginx.start(f"proxy_pass http://{api}; {QUICK} proxy_intercept_errors on;"
                "error_page 404 502 503 /page;", server='location /page { return 200 "own page"; }')
    response = nginx.get()
    assert (response.status, response.text) == (last, text)
    assert len(api.hits) == 3


def test_a_fallback_upstream_gets_the_whole_body_and_retries_of_its_own(nginx, upstream):
    api, fallback, body = upstream(503), upstream(CLOSE, 200), b"order" * 20_000
    nginx.start(f"proxy_pass http://{api}; error_page 503 = @fallback;", http=QUICK,
                server=f"location @fallback {{ proxy_pass http://{fallback}; }}")
    response = nginx.request("DELETE", body=body)
    assert response.text == "upstream 200" and "Retry-Exhausted" not in response.headers
    assert [hit.body == body for hit in api.hits + fallback.hits] == [True] * 6
    assert nginx.access_log()[0]["upstream_status"] == "503, 503, 503, 503 : 502, 200"


@pytest.mark.parametrize("target, text", [
    ("/file.txt", "static"), ("/other", "upstream 200"), ("@other", "upstream 200")])
def test_x_accel_redirect_follows_a_retry(nginx, upstream, target, text):
    api, other = upstream(503, Reply(200, {"X-Accel-Redirect": target})), upstream(502, 200)
    nginx.write("html/file.txt", "static")
    nginx.start(f"proxy_pass http://{api};", http=QUICK, server=f"""
        location /file.txt {{ internal; }}
        location /other {{ internal; proxy_pass http://{other}; }}
        location @other {{ proxy_pass http://{other}; }}""")
    assert nginx.get().text == text
    assert (len(api.hits), len(other.hits)) == (2, 0 if text == "static" else 2)
    assert nginx.outcomes() == ["recovered"]


def test_a_write_is_not_repeated_behind_x_accel_redirect(nginx, upstream):
    api, other = upstream(Reply(200, {"X-Accel-Redirect": "/other"})), upstream(503, 200)
    nginx.start(f"proxy_pass http://{api};", http=QUICK,
                server=f"location /other {{ proxy_pass http://{other}; }}")
    assert nginx.request("POST", body=b"order").text == "upstream 503"
    assert (len(api.hits), len(other.hits)) == (1, 1)


def test_try_files_leads_to_a_retried_upstream(nginx, upstream):
    api = upstream(503, 200)
    nginx.start("try_files $uri @app;", http=QUICK,
                server=f"location @app {{ proxy_pass http://{api}; }}")
    assert nginx.get("/missing").text == "upstream 200"
    assert len(api.hits) == 2


LIMIT = "limit_req_zone $host zone=one:32k rate={};"


def test_the_503_of_limit_req_is_not_retried(nginx, upstream):
    api = upstream()
    nginx.start(f"limit_req zone=one; proxy_pass http://{api}; {QUICK}", http=LIMIT.format("1r/m"))
    assert nginx.get().status == 200
    response = nginx.get()
    assert response.status == 503 and "Retry-Exhausted" not in response.headers
    assert len(api.hits) == 1 and nginx.retry_lines() == []


def test_the_delay_of_limit_req_is_outside_retry_timeout(nginx, upstream):
    api = upstream(200, 503, 200)
    nginx.start(f"limit_req zone=one burst=1; proxy_pass http://{api}; {QUICK}"
                "retry_timeout 900ms;", http=LIMIT.format("1r/s"))
    start = time.monotonic()
    assert nginx.statuses(2) == {200}
    assert lasted(time.monotonic() - start, 1) and len(api.hits) == 3


@pytest.mark.parametrize("setting", [
    "", "proxy_buffering off;", "aio threads; aio_write on;", "aio threads; sendfile on;"])
def test_a_large_response_follows_a_retry_whole(nginx, upstream, setting):
    body = bytes(range(256)) * 20_000
    api = upstream(Reply(503, body=b"x" * 200_000), CLOSE, Reply(body=body, chunked=True))
    nginx.start(f"proxy_pass http://{api}; {QUICK} {setting}")
    assert nginx.get().body == body
    assert len(api.hits) == 3


@pytest.mark.parametrize("buffering", ["on", "off"])
def test_body_filters_see_only_the_last_attempt(nginx, upstream, buffering):
    page = Reply(200, {"Content-Type": "text/html"}, b"some words " * 100)
    api = upstream(Reply(503, page.headers, b"failed words " * 100), CLOSE, page)
    nginx.start(f"proxy_pass http://{api}; proxy_buffering {buffering}; {QUICK} gzip on;"
                "sub_filter words text; sub_filter_once off; add_after_body /end;",
                server="location /end { return 200 end; }")
    response = nginx.get("/", {"Accept-Encoding": "gzip"})
    assert gzip.decompress(response.body) == b"some text " * 100 + b"end"
