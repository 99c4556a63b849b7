"""A 429 without Retry-After says when its limit resets, in the spellings of real services."""

import time
from email.utils import formatdate

import pytest

from support.config import QUICK
from support.steps import Reply

LIMITED = f"{QUICK} retry_when http_429 http_503; retry_timeout 3m;"
NOON = 1_700_000_000
DATE = {"Date": formatdate(NOON, usegmt=True)}


def two_limits(requests, tokens, requests_left=59, tokens_left=149_984):
    return {"x-ratelimit-reset-requests": requests, "x-ratelimit-remaining-requests": requests_left,
            "x-ratelimit-reset-tokens": tokens, "x-ratelimit-remaining-tokens": tokens_left}


def planned_wait(nginx, upstream, reply, settings=""):
    """In seconds. The request is left waiting."""
    nginx.start(f"proxy_pass http://{upstream(reply, 200)}; {LIMITED} {settings}")
    nginx.send()
    return int(nginx.retry_lines(1)[0]["delay_ms"]) / 1000


@pytest.mark.parametrize("headers, seconds", [
    ({"RateLimit-Reset": 10}, 10),
    ({"X-RateLimit-Reset": 10}, 10),
    ({"X-RateLimit-Reset": "10.5"}, 10.5),
    ({"x-ratelimit-reset": NOON + 10} | DATE, 10),
    ({"X-RateLimit-Reset": f"{NOON + 10}.25"} | DATE, 10.25),
    ({"X-RateLimit-Reset": (NOON + 10) * 1000} | DATE, 10),
    ({"X-RateLimit-Reset-Requests": "1m30s"}, 90),
    ({"X-RateLimit-Reset-Tokens": "7.66s"}, 7.66),
    (two_limits("6m0s", "200ms"), 0.2),
    (two_limits("20ms", "10s", tokens_left=0), 10),
    (two_limits("1m2.5s", "20ms", requests_left=0), 62.5),
    (two_limits("2s", "10s", requests_left=0, tokens_left=0), 10),
    ({"Retry-After": 2, "X-RateLimit-Reset": 50}, 2),
], ids=str)
def test_the_retry_waits_for_the_reset(nginx, upstream, headers, seconds):
    assert seconds <= planned_wait(nginx, upstream, Reply(429, headers)) <= 1.5 * seconds + 0.1


@pytest.mark.parametrize("reply, settings", [
    (Reply(503, {"X-RateLimit-Reset": 10}), ""),
    (Reply(429, {"X-RateLimit-Reset": 10}), "retry_after off;"),
    (Reply(429, {"X-RateLimit-Reset": NOON}), ""),
    (Reply(429, {"X-RateLimit-Reset": "-10"}), ""),
    (Reply(429, {"X-RateLimit-Reset-Tokens": "10 moons"}), ""),
], ids=["not a 429", "hints off", "in the past", "negative", "unreadable"])
def test_otherwise_it_backs_off(nginx, upstream, reply, settings):
    assert planned_wait(nginx, upstream, reply, settings) <= 0.004


def test_one_retry_is_made_after_the_window(nginx, upstream):
    resets = []

    def limiter(hit):
        resets.append(resets[0] if resets else round(time.time() + 0.3, 3))
        return 200 if time.time() > resets[0] - 0.005 else Reply(
            429, {"X-RateLimit-Reset": resets[0]})

    api = upstream(limiter)
    nginx.start(f"proxy_pass http://{api}; {LIMITED}")
    assert (nginx.get().status, len(api.hits)) == (200, 2)


def test_a_reset_that_is_too_far_goes_to_the_client(nginx, upstream):
    api = upstream(Reply(429, two_limits("6m0s", "1s", requests_left=0)))
    nginx.start(f"proxy_pass http://{api}; {LIMITED}")
    response = nginx.get()
    assert (response.status, response.headers["X-RateLimit-Reset-Requests"]) == (429, "6m0s")
    assert (len(api.hits), nginx.outcomes()) == (1, ["retry_after"])
