"""Probes of an upstream that is down."""

import time

import pytest

from support.holding import hold
from support.steps import HANG, Reply
from support.waiting import eventually, lasted


def test_at_most_one_probe_starts_per_base_across_workers(nginx, down):
    api = down(hold("100ms"), workers=3, listen="reuseport")
    start = time.monotonic()
    clients = [nginx.send() for _ in range(30)]
    probes = len(api.wait_for_hits(8))
    assert lasted(time.monotonic() - start, (probes - 1) * 0.099)
    api.script(200)
    assert {client.response().status for client in clients} == {200}


def test_replayable_requests_that_have_not_failed_are_preferred(nginx, down):
    api = down(hold("500ms"))
    for method, uri in ("GET", "/a"), ("POST", "/write"), ("GET", "/b"), ("GET", "/c"):
        nginx.send(method, uri)
    probes = [hit.uri for hit in api.wait_for_hits(3)]
    assert sorted(probes[:3]) == ["/a", "/b", "/c"]


def test_one_broken_url_cannot_keep_the_upstream_down(nginx, down):
    api = down(f"{hold('100ms')} retry_max 100;")
    api.script(lambda hit: 503 if hit.uri == "/broken" else 200)
    for _ in range(3):
        nginx.send("GET", "/broken")
    before = len(api.wait_for_hits(3))
    assert nginx.get("/fine").status == 200
    assert [hit.uri for hit in api.hits].index("/fine") <= before + 2


def test_a_write_that_goes_out_as_a_probe_gets_its_answer(nginx, down):
    api = down(hold())
    assert nginx.request("POST", body=b"order").text == "upstream 503"
    assert [hit.body for hit in api.hits] == [b"order"]


@pytest.mark.parametrize("fate", ["hangs", "is cancelled", "loses its worker"])
def test_the_next_probe_is_not_blocked_by_one_that(nginx, down, fate):
    api = down(hold())
    api.script(HANG, 200)
    probe = nginx.send()
    api.wait_for_hits(1)
    if fate == "is cancelled":
        probe.close()
    elif fate == "loses its worker":
        nginx.kill_worker(nginx.workers()[0])
    assert nginx.get().status == 200
    assert nginx.metrics().down() == 0


def test_a_probes_retry_after_delays_only_that_request(nginx, down):
    api = down(hold())
    api.script(Reply(503, {"Retry-After": 2}), 200)
    hinted = nginx.send("GET", "/hinted")
    api.wait_for_hits(1)
    assert nginx.get("/other").status == hinted.response().status == 200
    assert [hit.uri for hit in api.hits] == ["/hinted", "/other", "/hinted"]
    assert lasted(sum(api.gaps), 2)


def test_probes_that_send_nothing_use_no_retry(nginx, down):
    api = down(f"{hold('10ms')} retry_max 1; retry_budget 1% min=0;")
    api.close()
    client = nginx.send("POST", body=b"order")
    eventually(lambda: nginx.error_log.count("Connection refused") >= 10, "ten probes")
    api.script(200)
    api.open()
    assert client.response().status == 200
    assert [hit.body for hit in api.hits] == [b"order"]


def test_a_requests_last_send_is_kept_for_the_release(nginx, down):
    api = down(f"{hold('10ms')} retry_max 2;")
    first = nginx.send("GET", "/first")
    api.wait_for_hits(2)
    time.sleep(0.3)
    assert len(api.hits) == 2
    api.script(200)
    assert nginx.get("/second").status == first.response().status == 200
    assert [hit.uri for hit in api.hits] == ["/first", "/first", "/second", "/first"]


@pytest.mark.parametrize("timeout", ["2s", 0], ids=["its deadline is near", "5 s have passed"])
def test_the_last_send_is_used_as_a_probe_when(nginx, down, timeout):
    api = down(f"{hold('300ms', timeout=timeout)} retry_max 1;")
    api.script(503, 200)
    assert nginx.get().status == 200
    assert len(api.hits) == 2


def test_probes_never_exceed_retry_max(nginx, down):
    api = down(hold("20ms", timeout="1s"))
    assert nginx.get().problem()["attempts"] == len(api.hits) <= 4
