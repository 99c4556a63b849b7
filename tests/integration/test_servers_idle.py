"""A write is kept off a pooled connection that its server may be about to close."""

import time

import pytest

from support import servers
from support.client import Client
from support.config import HTTP11, QUICK
from support.steps import Reply
from support.upstream import group

POOL = "keepalive 4;"


def test_how_long_a_connection_may_have_been_idle(nginx, upstream, tls):
    """The cases share one wait."""
    def announcing(seconds):
        return Reply(headers={"Keep-Alive": f"timeout={seconds}, max=100"})

    cases = {  # the server, how it is reached, the request, and whether it reuses the connection
        "silent": (upstream(), "http", "POST", False),
        "silent_tls": (upstream(tls=tls), "https", "POST", True),
        "short": (upstream(announcing(2)), "http", "POST", False),
        "short_tls": (upstream(announcing(2), tls=tls), "https", "POST", False),
        "long": (upstream(announcing(600)), "http", "POST", True),
        "read": (upstream(), "http", "GET", True),
        "confirmed": (upstream(), "http", "POST", True),
    }
    nginx.start(
        http=f"{QUICK} {HTTP11} retry_idempotent $safe; map $uri $safe {{ /confirmed 1; }}"
        + "".join(group(api, name=name, extra=POOL) for name, (api, *_) in cases.items()),
        server="".join(f"location = /{name} {{ proxy_pass {scheme}://{name}; }}"
                       for name, (_, scheme, *_) in cases.items()))
    assert {nginx.get(f"/{name}").status for name in cases} == {200}

    time.sleep(1.05)

    for name, (api, _, method, reuses) in cases.items():
        assert nginx.request(method, f"/{name}", body=b"order").status == 200
        assert [hit.connection for hit in api.hits] == [1, 1 if reuses else 2], name
    assert nginx.retry_lines() == []


def test_a_connection_in_steady_use_is_kept_whatever_its_age(nginx, upstream):
    api = upstream()
    nginx.start(f"proxy_pass http://api; {HTTP11} {QUICK}", http=group(api, extra=POOL))
    for _ in range(12):
        assert nginx.request("POST").status == 200
        time.sleep(0.1)
    assert api.connections <= 1 + sum(gap > 0.9 for gap in api.gaps)


@pytest.mark.parametrize("program", [servers.gunicorn, servers.node])
def test_no_post_is_lost_to_a_real_servers_idle_close(nginx, upstream, port, own, program):
    api = upstream()
    app = own(program(port(), api))
    app.open()
    nginx.start(http=HTTP11 + group(app, extra=POOL) + group(app, name="stock", extra=POOL),
                server="""location /stock { proxy_pass http://stock; }
                          location /retry { proxy_pass http://api; retry on; }""")
    clients = {uri: nginx.connect() for uri in ("/stock", "/retry")}
    assert {client.send("GET", uri).response().status for uri, client in clients.items()} == {200}
    nginx.access_log(2)

    # This connection is the last to become idle. nginx reads the POSTs before it sees any close.
    witness = own(Client(app.at.address))
    assert witness.send().response().status == 200
    with nginx.paused():
        for uri, client in clients.items():
            client.send("POST", uri, body=b"order")
        assert witness.stream.read() == b""

    assert [client.response().status for client in clients.values()] == [502, 200]
    assert [hit.uri for hit in api.hits if hit.body] == ["/retry"]
