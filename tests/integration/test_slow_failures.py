"""Retries that may double work under way come from a small balance of their own."""

import time

import pytest

from support.config import QUICK
from support.holding import statuses
from support.steps import HANG, Reply
from support.upstream import group

ONE_RETRY = f"{QUICK} retry_max 1; retry_timeout 0; proxy_set_header Attempt $retry_attempt;"
IMPATIENT = "proxy_read_timeout 200ms;"


def granted(nginx, count):
    """How many of so many requests, which fail together, get a retry."""
    before = nginx.metrics().retries()
    assert 200 not in statuses([nginx.send() for _ in range(count)])
    return nginx.metrics().retries() - before


def gained_since(start):
    return (time.monotonic() - start) // 5


@pytest.mark.parametrize("failure, setting", [
    (HANG, IMPATIENT), (HANG, "retry_try_timeout 200ms;"), (Reply(503, delay=1.02), ""),
], ids=["timeout", "try timeout", "after a second"])
def test_the_balance_starts_at_3_for_all_workers(nginx, upstream, failure, setting):
    start = time.monotonic()
    api = upstream(lambda hit: failure if hit.headers["Attempt"] == "1" else 503)
    nginx.start(f"proxy_pass http://{api}; {ONE_RETRY} {setting}", workers=2, listen="reuseport")
    assert 3 <= granted(nginx, 12) <= 3 + gained_since(start)
    assert set(nginx.outcomes(12)) == {"exhausted", "budget"}


def test_quick_failures_do_not_need_it(nginx, upstream):
    api = upstream(HANG)
    nginx.start(f"proxy_pass http://{api}; {ONE_RETRY} {IMPATIENT}")
    assert granted(nginx, 8) < 8
    api.script(503)
    assert granted(nginx, 12) == 12


def test_each_such_retry_that_succeeds_gives_two_back(nginx, upstream):
    start = time.monotonic()
    api = upstream(lambda hit: HANG if hit.headers["Attempt"] == "1" else 200)
    nginx.start(f"proxy_pass http://{api}; {ONE_RETRY} proxy_read_timeout 400ms;")
    assert statuses([nginx.send() for _ in range(3)]) == {200}
    api.script(HANG)
    assert 6 <= granted(nginx, 15) <= 6 + gained_since(start)


def test_the_budget_is_needed_as_well(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(HANG)}; {ONE_RETRY} {IMPATIENT}"
                "retry_budget 25% min=0;")
    assert granted(nginx, 8) == 2


def test_retry_budget_off_lifts_both(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(HANG)}; {ONE_RETRY} {IMPATIENT} retry_budget off;")
    assert granted(nginx, 12) == 12


def test_failover_is_never_lost(nginx, upstream):
    frozen, spare = upstream(HANG), upstream()
    nginx.start(f"proxy_pass http://api; {ONE_RETRY} proxy_read_timeout 500ms;",
                http=group(f"{frozen} max_fails=0", f"{spare} backup"))
    assert statuses([nginx.send() for _ in range(12)]) == {200}
    assert len(spare.hits) == 12


def test_a_connection_that_timed_out_gave_the_upstream_no_work(nginx, upstream):
    api = upstream()
    api.drop_syns()
    nginx.start(f"proxy_pass http://{api}; {ONE_RETRY} retry_hold off;"
                "proxy_connect_timeout 100ms;")
    assert granted(nginx, 12) == 12
