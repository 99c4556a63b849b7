"""What a request gets when its upstream is down and stays so."""

import pytest

from support.holding import hold
from support.steps import CLOSE, MAINTENANCE, Reply
from support.waiting import lasted

# No probe is due while a test lasts.
BRIEFLY = hold("50s", timeout="300ms")
FOR_LONG = hold("50s")

PAGES = """
    location /page { return 200 page; }
    location @fallback { return 200 fallback; }"""


def was_held(nginx):
    return lasted(float(nginx.access_log(4)[-1]["request_time"]), 0.3)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_last_attempt_is_made_when_time_is_up(nginx, down, method):
    api = down(BRIEFLY)
    api.script(200)
    assert nginx.request(method, body=b"order").text == "upstream 200"
    assert [hit.body for hit in api.hits] == [b"order"] and was_held(nginx)


@pytest.mark.parametrize("last, settings, status, text", [
    (MAINTENANCE, "", 503, "<p>Back at noon"),
    (Reply(503, {"Content-Type": "application/json"}, b'{"busy":1}'), "", 503, '{"busy":1}'),
    (MAINTENANCE, "proxy_intercept_errors on; error_page 503 /page;", 503, "page"),
    (CLOSE, "error_page 502 /page;", 502, "page"),
    (504, "proxy_intercept_errors on; error_page 504 /page;", 504, "page"),
    (CLOSE, "error_page 503 /page;", 503, "page"),
    (504, "retry_exhausted pass;", 504, "upstream 504"),
    (CLOSE, "retry_exhausted pass;", 502, "<html>\r\n<head><title>502 Bad Gateway"),
], ids=["html", "json", "intercepted html", "page", "intercepted 504", "page for 503",
        "pass reply", "pass error"])
def test_the_client_gets_what_that_attempt_leads_to(nginx, down, last, settings, status, text):
    api = down(f"{BRIEFLY} {settings}", server=PAGES)
    api.script(last)
    response = nginx.get()
    assert (response.status, response.text[:len(text)]) == (status, text)
    assert response.headers.get_all("Retry-Exhausted") == ["1"]
    assert len(api.hits) == 1 and was_held(nginx)


@pytest.mark.parametrize("last, settings, word", [
    (502, "", "http_502"),
    (CLOSE, "", "error"),
    (MAINTENANCE, "retry_exhausted describe;", "http_503"),
    (CLOSE, "retry_exhausted describe; error_page 502 /page;", "error"),
], ids=["502", "closed", "describe html", "describe page"])
def test_the_descriptive_503_names_that_attempts_failure(nginx, down, last, settings, word):
    api = down(f"{BRIEFLY} {settings}", server=PAGES)
    api.script(last)
    assert nginx.get().problem()["last_failure"] == word
    assert len(api.hits) == 1 and was_held(nginx)


def test_it_keeps_that_attempts_cors_header(nginx, down):
    down(BRIEFLY).script(Reply(502, {"Access-Control-Allow-Origin": "*"}))
    response = nginx.get()
    assert response.problem() and response.headers["Access-Control-Allow-Origin"] == "*"


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("settings", ["error_page 502 /page;", "retry_exhausted pass;"])
def test_a_refused_last_attempt_is_a_502(nginx, down, settings, method):
    down(f"{BRIEFLY} {settings}", server=PAGES).close()
    assert nginx.request(method, body=b"order").status == 502
    assert was_held(nginx)


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("page, status", [
    ("= @fallback", 200), ("=200 /page", 200), ("=302 http://status.test/", 302)])
def test_a_request_with_a_fallback_makes_one_attempt_and_is_not_held(
        nginx, down, page, status, method):
    down(f"{FOR_LONG} error_page 502 504 {page};", server=PAGES).close()
    response = nginx.request(method, body=b"order")
    assert response.status == status and "Retry-Exhausted" not in response.headers
    assert nginx.error_log.count("connect() failed") == 1
    assert nginx.access_log(4)[-1]["retry_wait_time"] == "0.000"


def test_that_attempt_may_succeed(nginx, down):
    down(f"{FOR_LONG} error_page 502 504 = @fallback;", server=PAGES).script(200)
    assert nginx.get().text == "upstream 200"


def test_the_fallback_answers_from_before_the_upstream_is_down(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; {hold('5ms')} error_page 502 504 = @fallback;",
                server=PAGES)
    assert {nginx.get().text for _ in range(6)} == {"fallback"}
    assert nginx.metrics().down() == 1


def test_a_page_with_an_error_status_is_no_fallback(nginx, down):
    down(f"{BRIEFLY} error_page 502 =503 /page;", server=PAGES).close()
    response = nginx.get()
    assert (response.status, response.text) == (503, "page") and was_held(nginx)
