"""Each host that is known only at run time has a budget, a hold and server health of its own."""

import time

import pytest

from support.config import QUICK
from support.dns import NameServer
from support.holding import ON, hold, queue_up, statuses, wait_for_refusals
from support.waiting import eventually, wait_for_exit

# More than the table has places for.
MANY = 1500


@pytest.fixture
def dns(own):
    return own(NameServer("127.0.0.1", ttl=600))


def to_any_name(dns, api):
    """Sends a request for /?name=x to x.test."""
    return f"{dns.directive} proxy_pass http://$arg_name.test:{api.at.number};"


def to_any_port(settings):
    return f"proxy_pass http://127.0.0.1:$arg_port; {settings}"


def at(api):
    return f"/?port={api.at.number}"


@pytest.mark.parametrize("name, label", [("", "_dynamic"), ("retry_name own;", "own")])
def test_a_dead_host_is_waited_for_and_holds_no_other(nginx, upstream, name, label):
    dead, live = upstream(closed=True), upstream()
    nginx.start(to_any_port(hold() + name))
    upstreams = nginx.metrics().upstreams
    client = nginx.send("POST", at(dead), body=b"order")
    wait_for_refusals(nginx, 6)
    assert nginx.statuses(3, "POST", at(live)) == {200}
    assert nginx.metrics().waiting(upstream=label) == 1
    dead.open()
    assert client.response().status == 200
    assert nginx.outcomes(4) == ["ok"] * 3 + ["recovered"]
    assert nginx.metrics().upstreams == upstreams


def test_a_host_that_accepts_and_fails_holds_no_other(nginx, upstream):
    sick, live = upstream(503), upstream()
    nginx.start(to_any_port(hold(f"{ON} queue=0", "200ms")))
    eventually(lambda: nginx.request("POST", at(sick)).text != "upstream 503", "a refusal")
    assert nginx.statuses(5, "POST", at(live)) == {200}


def test_a_host_that_spends_its_budget_costs_another_no_retry(nginx, upstream):
    broken, flaky = upstream(503), upstream(*[503, 200] * 10)
    nginx.start(to_any_port(f"{QUICK} retry_max 100; retry_budget 1% min=1;"))
    assert nginx.get(at(broken)).problem()["outcome"] == "budget"
    assert nginx.statuses(10, uri=at(flaky)) == {200}


@pytest.mark.parametrize("change", ["vanishes", "vanishes and moves", "moves"])
def test_requests_wait_for_a_container_whose_name(nginx, upstream, port, dns, change):
    old = upstream()
    new = upstream(at=port("127.0.0.2", old.at.number)) if "moves" in change else old
    nginx.start(f"{dns.directive} set $app app.test; proxy_pass http://$app:{old.at.number};"
                "retry on; retry_timeout 15s;", workers=2, listen="reuseport")
    for client in nginx.connect_to_each_worker().values():
        assert client.send().response().status == 200

    old.close()
    if "vanishes" in change:
        dns.addresses = []
    asked = dns.queries
    clients = queue_up(nginx, 10)
    eventually(lambda: dns.queries > asked, "a look-up, though the old answer is valid")
    if new is old:
        old.open()
    dns.addresses = [new.at.host]

    assert statuses(clients) == {200}
    assert sorted(hit.uri for hit in new.hits if hit.body) == [f"/{n}" for n in range(10)]
    assert nginx.statuses(10, "POST") == {200}


def test_a_name_is_looked_up_afresh_at_most_once_a_second(nginx, upstream, dns):
    start = time.monotonic()
    nginx.start(f"{to_any_name(dns, upstream(closed=True))} {hold(base='5ms')}")
    for _ in range(5):
        nginx.send("GET", "/?name=app")
    eventually(lambda: dns.queries >= 3, "two fresh look-ups")
    assert dns.queries <= 2.01 + time.monotonic() - start


def test_a_name_is_not_looked_up_afresh_while_an_address_accepts(nginx, upstream, port, dns):
    api = upstream()
    port("127.0.0.2", api.at.number)
    dns.addresses = ["127.0.0.1", "127.0.0.2"]
    nginx.start(f"{to_any_name(dns, api)} {QUICK}")
    assert nginx.statuses(20, "POST", "/?name=app") == {200}
    assert dns.queries == 1


def test_a_hosts_hold_outlives_a_reload(nginx, upstream):
    api = upstream(closed=True)
    nginx.start(to_any_port(hold()))
    clients = [nginx.send("POST", at(api))]
    wait_for_refusals(nginx, 6)
    old = nginx.reload()
    clients.append(nginx.send("POST", at(api)))
    nginx.wait_for_waiting(2)
    api.open()
    assert statuses(clients) == {200} and len(api.hits) == 2
    assert nginx.metrics().retries() == 3
    wait_for_exit(old)


@pytest.mark.parametrize("crowd", ["healthy", "dead"])
def test_a_crowd_of_names_changes_no_other_hosts_verdict(nginx, upstream, port, dns, crowd):
    restarting, live = upstream(closed=True), upstream()
    crowds_port, status = (nginx.metrics_port, 405) if crowd == "healthy" else (port(), 502)
    nginx.start(to_any_port(hold()), server=f"""location /crowd {{
        {dns.directive} proxy_pass http://$arg_name.test:{crowds_port.number};
        retry on; retry_max 0; retry_log off; access_log off; }}""",
                http="keepalive_requests 100000;")
    series = len(nginx.metrics().samples)
    held = nginx.send("POST", at(restarting), body=b"order")
    wait_for_refusals(nginx, 6)

    client = nginx.connect()
    assert {client.send("POST", f"/crowd?name=n{number}").response().status
            for number in range(MANY)} == {status}

    assert nginx.statuses(3, "POST", at(live)) == {200}
    restarting.open()
    assert held.response().status == 200
    assert nginx.outcomes(4) == ["ok"] * 3 + ["recovered"]
    assert len(nginx.metrics().samples) == series
