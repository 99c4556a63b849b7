"""Requests that wait for an upstream that is down: their limits, and their release."""

import re
import time

import pytest

from support.holding import hold, trip
from support.steps import Reply
from support.upstream import all_hits, group
from support.waiting import eventually, lasted, wait_for_exit


def queue_up(nginx, api, count):
    """Returns the clients of POSTs to /0, /1 and so on, held in that order by a closed port."""
    api.close()
    api.script(200)
    clients = []
    for number in range(count):
        clients.append(nginx.send("POST", f"/{number}", body=b"order"))
        nginx.wait_for_waiting(number + 1)
        time.sleep(0.002)  # Requests of the same millisecond are equally old.
    return clients


def statuses(clients):
    seen = {client.response().status for client in clients}
    for client in clients:
        client.close()
    return seen


def test_held_posts_arrive_once_and_use_no_retry_or_budget(nginx, down):
    api = down(f"{hold()} retry_max 0; retry_budget 1% min=0;", workers=2, listen="reuseport")
    clients = queue_up(nginx, api, 20)
    api.open()
    assert statuses(clients) == {200}
    assert sorted(hit.uri for hit in api.hits) == sorted(f"/{number}" for number in range(20))
    assert {record["retry_count"] for record in nginx.access_log(23)} == {"0"}
    metrics = nginx.metrics()
    assert (metrics.retries(), metrics.waiting(), metrics.down()) == (0, 0, 0)


def test_a_held_request_that_met_no_failure_is_ok_and_shows_its_wait(nginx, down):
    api = down(hold("500ms"))
    api.script(200)
    assert statuses([nginx.send() for _ in range(3)]) == {200}
    records = nginx.access_log(6)[3:]
    assert {(each["retry_outcome"], each["upstream_status"]) for each in records} == {("ok", "200")}
    assert max(float(record["retry_wait_time"]) for record in records) > 0


def test_a_streamed_upload_is_held_and_arrives_whole(nginx, down):
    api = down(f"{hold()} proxy_request_buffering off;")
    api.close()
    client = nginx.send("POST", "/", {"Content-Length": 100_005}, b"first")
    nginx.wait_for_waiting(1)
    api.script(200)
    api.open()
    client.write(b"r" * 100_000)
    assert client.response().status == 200
    assert [hit.body == b"first" + b"r" * 100_000 for hit in api.hits] == [True]


def test_the_backlog_leaves_oldest_first_over_half_the_outage(nginx, down):
    api = down(hold())
    clients = queue_up(nginx, api, 20)
    time.sleep(1.6)
    opened = time.monotonic()
    api.open()
    assert statuses(clients) == {200}
    _probe, *released = sorted(api.hits, key=lambda hit: hit.connection)
    order = [int(hit.uri[1:]) for hit in released]
    assert order == sorted(order)
    assert lasted(released[9].time - opened, 0.3) and lasted(released[-1].time - opened, 0.7)


def test_nobody_expires_during_the_release_and_new_requests_do_not_wait(nginx, down):
    api = down(hold(timeout="4s"))
    start = time.monotonic()
    clients = queue_up(nginx, api, 10)
    time.sleep(max(0, start + 3 - time.monotonic()))
    api.open()
    eventually(lambda: nginx.metrics().down() == 0, "the upstream to be up")
    assert nginx.get("/new").status == 200
    assert statuses(clients) == {200}
    records = {record["request_uri"]: record for record in nginx.access_log(14)}
    assert records["/new"]["retry_wait_time"] == "0.000"
    assert api.hits[-1].time - start > 4


def test_benched_servers_are_all_put_back_for_the_release(nginx, upstream):
    servers = [upstream(closed=True) for _ in range(3)]
    nginx.start(f"proxy_pass http://api; {hold()} retry_max 100;",
                http=group(*(f"{server} fail_timeout=60s" for server in servers)))
    clients = [nginx.send("POST") for _ in range(12)]
    eventually(lambda: nginx.metrics().down() == 1, "the upstream to be down")
    worker = nginx.workers()[0]
    worker.suspend()
    for server in servers:
        server.open()
    worker.resume()
    assert statuses(clients) | nginx.statuses(12) == {200}
    assert len(all_hits(*servers)) == 24 and all(server.hits for server in servers)


@pytest.mark.parametrize("mode", ["auto", "describe"])
def test_a_request_still_held_at_retry_timeout_gets_the_503(nginx, down, mode):
    api = down(f"{hold(timeout='300ms')} retry_exhausted {mode};")
    api.close()
    assert nginx.request("POST", body=b"order").problem()["outcome"] == "down"
    record = nginx.access_log(4)[-1]
    assert record["retry_outcome"] == "down" and lasted(float(record["request_time"]), 0.3)


def test_with_no_retry_timeout_a_request_is_held_for_60_s(nginx, down):
    down(hold(base="1s")).close()
    client = nginx.send("POST", body=b"order")
    nginx.wait_for_waiting(1)
    time.sleep(55)  # a client waits less patiently than this
    assert client.response().problem()["outcome"] == "down"
    assert lasted(float(nginx.access_log(4)[-1]["request_time"]), 60)


def test_a_client_that_leaves_gives_up_its_place(nginx, down):
    api = down(hold(options="queue=2"))
    gone, kept = queue_up(nginx, api, 2)
    gone.close()
    assert nginx.outcomes(4)[-1] == "client_closed"
    late = nginx.send("POST", "/late")
    nginx.wait_for_waiting(2)
    api.open()
    assert statuses([kept, late]) == {200}
    assert sorted(hit.uri for hit in api.hits) == ["/1", "/late"]


@pytest.mark.parametrize("option, connections, room, advice", [
    ("queue=3", 1024, 3, "queue"), ("", 40, 20, "worker_connections")])
def test_a_full_queue_refuses_at_once_and_says_what_to_raise(
        nginx, down, option, connections, room, advice):
    api = down(hold("50s", option), connections=connections)
    queue_up(nginx, api, room)
    assert nginx.get().problem()["outcome"] == "down"
    assert nginx.metrics().waiting() == room
    assert re.search(rf"\[warn\] .*{advice}", nginx.error_log)


def test_the_default_queue_is_shared_by_all_upstreams(nginx, upstream):
    api = upstream(503)
    nginx.start("proxy_pass http://api;", http=f"{group(api)} {hold('50s')}", connections=40,
                server="location /own { proxy_pass http://api; retry_name own; }")
    trip(nginx, api)
    assert nginx.statuses(3, "POST", "/own") == {503}
    queue_up(nginx, api, 20)
    assert nginx.get("/own").problem()["outcome"] == "down"


def test_queue_0_is_a_circuit_breaker(nginx, down):
    api = down(hold("200ms", "queue=0"))
    start = time.monotonic()
    assert nginx.statuses(30, "POST") == {503}
    assert lasted(time.monotonic() - start, (len(api.hits) - 1) * 0.199)
    assert {record["retry_wait_time"] for record in nginx.access_log(33)} == {"0.000"}
    api.script(200)
    eventually(lambda: nginx.get().status == 200, "an arrival to be a probe")
    assert nginx.statuses(5) == {200}


def test_refusals_are_logged_once_a_second_with_a_count(nginx, down):
    down(hold("50s", "queue=0"))
    start = time.monotonic()
    assert nginx.statuses(30) == {503}
    time.sleep(1.05)
    assert nginx.get().status == 503
    refusals = nginx.outcomes(34).count("down")
    lines = [line for line in nginx.gave_up_lines() if line["outcome"] == "down"]
    assert sum(int(line["count"]) for line in lines) == refusals >= 30
    assert max(len(lines), nginx.error_log.count("[warn]")) <= 1 + time.monotonic() - start


def test_cache_hits_and_stale_entries_are_served_as_usual(nginx, upstream):
    api = upstream(Reply(200, {"X-Accel-Expires": 3600}, b"fresh"),
                   Reply(200, {"X-Accel-Expires": f"@{int(time.time()) - 5}"}, b"stale"))
    nginx.start(f"proxy_pass http://{api}; {hold('50s')} proxy_cache pages;"
                "proxy_cache_use_stale error http_503;",
                http="proxy_cache_path cache keys_zone=pages:1m;")
    assert [nginx.get(uri).text for uri in ("/fresh", "/stale")] == ["fresh", "stale"]
    trip(nginx, api)
    api.close()
    assert [nginx.get(uri).text for uri in ("/fresh", "/stale") * 2] == ["fresh", "stale"] * 2
    assert nginx.outcomes(9)[5:] == ["ok", "stale"] * 2
    assert nginx.metrics().down() == 1


def test_requests_held_before_a_reload_are_released_with_the_rest(nginx, down):
    api = down(hold())
    clients = queue_up(nginx, api, 3)
    old = nginx.reload()
    clients.append(nginx.send("POST"))
    nginx.wait_for_waiting(4)
    api.open()
    assert statuses(clients) == {200}
    assert len(api.hits) == 4
    wait_for_exit(old)


def test_a_killed_worker_takes_only_its_own_requests_with_it(nginx, down):
    api = down(hold(), workers=2, listen="reuseport")
    api.close()
    clients = {pid: each.send("POST") for pid, each in nginx.connect_to_each_worker().items()}
    nginx.wait_for_waiting(2)
    victim, survivor = nginx.workers()
    nginx.kill_worker(victim)
    api.script(200)
    api.open()
    assert clients[survivor.pid].response().status == 200
    nginx.wait_for_waiting(0)
    assert len(api.hits) == 1


def test_servers_are_put_back_once_though_two_identities_share_them(nginx, upstream):
    first, second = upstream(), upstream()
    nginx.start("proxy_pass http://api;", http=group(first, second) + hold(),
                server="location /own { proxy_pass http://api; retry_name own; }")
    second.script(503)
    trip(nginx, first)
    first.close()
    second.script(200)
    eventually(lambda: nginx.get().status == 200 and not nginx.metrics().down(), "the recovery")
    assert {nginx.get(uri).status for uri in ("/", "/own") * 20} == {200}
    assert nginx.error_log.count("connect() failed") <= 3
