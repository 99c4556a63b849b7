"""The retry budget. With min=0 its arithmetic does not depend on time."""

import time

import pytest

from support.config import NO_BUDGET, QUICK
from support.steps import CLOSE
from support.upstream import group
from support.waiting import eventually, wait_for_exit

GREEDY = ("retry on; retry_max 100; retry_backoff base=1ms max=1ms; retry_timeout 0;"
          "retry_hold off;")


def by_uri(hit):
    return 503 if hit.uri.endswith("/fail") else 200


def spend(nginx, uri="/fail"):
    """Returns how many retries the budget grants to a request that wants 100."""
    return int(nginx.get(uri).headers["Retry-Exhausted"]) - 1


@pytest.mark.parametrize("percent, requests, retries", [(50, 10, 5), (1, 99, 1), (30, 9, 3)])
def test_each_request_adds_its_share(nginx, upstream, percent, requests, retries):
    api = upstream(by_uri)
    nginx.start(f"proxy_pass http://{api}; {GREEDY} retry_budget {percent}% min=0;")
    assert nginx.statuses(requests) == {200}
    assert spend(nginx) == retries
    assert len(api.hits) == requests + 1 + retries


@pytest.mark.parametrize("setting, rate", [("retry_budget 1% min=2;", 2), ("", 10)])
def test_the_balance_starts_at_ten_seconds_of_min(nginx, port, setting, rate):
    start = time.monotonic()
    nginx.start(f"proxy_pass http://{port()}; {GREEDY} {setting}")
    granted = spend(nginx) + spend(nginx)
    assert 10 * rate <= granted <= (10 + time.monotonic() - start) * rate + 1


def test_min_refills_it_with_time(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; {GREEDY} retry_budget 1% min=3;")
    spend(nginx)
    time.sleep(0.7)
    assert spend(nginx) >= 2


def test_a_dead_upstream_sees_1_2_times_the_traffic(nginx, upstream):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {QUICK} retry_budget 20% min=0;")
    assert nginx.statuses(100) == {503}
    assert len(api.hits) == 120


def test_a_retry_that_succeeds_is_given_back(nginx, upstream):
    api = upstream(*[200] * 10, *[503, 200] * 30)
    nginx.start(f"proxy_pass http://{api}; {QUICK} retry_budget 10% min=0;")
    assert nginx.statuses(40) == {200}
    assert nginx.metrics().retries() == 30


def test_one_bad_server_among_good_ones_costs_no_request(nginx, upstream):
    bad, good = upstream(503), upstream()
    nginx.start(f"proxy_pass http://api; {QUICK} retry_budget 1% min=1; retry_servers untried;",
                http=group(bad, good))
    assert nginx.statuses(100) == {200}
    assert len(bad.hits) >= 50


def test_off_never_refuses(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; {GREEDY} retry_budget off;")
    assert [spend(nginx) for _ in range(3)] == [100] * 3


@pytest.mark.parametrize("failure, status", [(504, 504), (CLOSE, 502)])
def test_a_refused_first_retry_passes_the_outcome_with_the_header(nginx, upstream, failure, status):
    api = upstream(failure, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK} {NO_BUDGET}")
    response = nginx.get()
    assert (response.status, response.headers["Retry-Exhausted"]) == (status, "1")
    assert nginx.outcomes() == ["budget"] and len(api.hits) == 1


def test_a_refused_later_retry_ends_in_the_503(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(502)}; {QUICK} retry_budget 100% min=0;")
    problem = nginx.get().problem()
    assert (problem["outcome"], problem["attempts"]) == ("budget", 2)


def test_refusals_are_logged_once_a_second_with_a_count(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(503)}; {QUICK} {NO_BUDGET}")
    start = time.monotonic()
    assert nginx.statuses(30) == {503}
    time.sleep(1.05)
    assert nginx.get().status == 503
    eventually(lambda: sum(int(line["count"]) for line in nginx.gave_up_lines()) == 31,
               "every refusal to be counted")
    lines = nginx.gave_up_lines()
    assert {line["outcome"] for line in lines} == {"budget"}
    assert 2 <= len(lines) <= 1 + time.monotonic() - start
    assert nginx.metrics().requests(outcome="budget") == 31


def test_workers_share_one_balance_and_never_overdraw_it(nginx, upstream):
    api = upstream(by_uri)
    nginx.start(f"proxy_pass http://{api}; {GREEDY} retry_budget 50% min=0;",
                workers=4, listen="reuseport")
    earner, *spenders = nginx.connect_to_each_worker().values()
    assert {earner.send().response().status for _ in range(61)} == {200}
    for client in spenders:
        client.send("GET", "/fail")
    assert {client.response().status for client in spenders} == {503}
    assert nginx.metrics().retries() == 32


def test_each_identity_has_its_own_balance(nginx, upstream):
    api = upstream(by_uri)
    nginx.start("proxy_pass http://api;", server="""
        location /same { proxy_pass http://api; }
        location /other { proxy_pass http://other; }
        location /named { proxy_pass http://api; retry_name own; }""",
                http=f"{group(api)} {group(api, name='other')} {GREEDY} retry_budget 50% min=0;")
    assert nginx.statuses(10) == {200}
    assert [spend(nginx, f"/{name}/fail") for name in ("other", "named", "same")] == [0, 0, 5]


@pytest.mark.parametrize("event", ["reload", "killed worker"])
def test_the_balance_survives(nginx, upstream, event):
    nginx.start(f"proxy_pass http://{upstream(by_uri)}; {GREEDY} retry_budget 50% min=0;")
    assert nginx.statuses(10) == {200}
    if event == "reload":
        wait_for_exit(nginx.reload())
    else:
        nginx.kill_worker(nginx.workers()[0])
    assert spend(nginx) == 5


def test_a_reload_does_not_refill_it(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; {GREEDY} retry_budget 1% min=1;")
    start = time.monotonic()
    assert spend(nginx) >= 10
    nginx.reload()
    assert spend(nginx) <= time.monotonic() - start + 1
