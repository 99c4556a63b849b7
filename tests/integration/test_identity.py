"""Which traffic shares a budget, a hold and its metrics."""

import pytest

from support.config import QUICK, UNHELD
from support.upstream import group


@pytest.mark.parametrize("directives, identity", [
    ("proxy_pass http://api/v1/;", "api"),
    ("proxy_pass http://{address}/v1/;", "{address}"),
    ("set $target api; proxy_pass http://$target;", "api"),
    ("proxy_pass http://$http_target;", "_dynamic"),
    ("proxy_pass http://api; retry_name billing;", "billing"),
    ("proxy_pass http://$http_target; retry_name billing;", "billing"),
])
def test_the_identity_labels_metrics_and_logs(nginx, upstream, directives, identity):
    api = upstream(503, 200)
    nginx.start(f"{directives.format(address=api)} {QUICK}", http=group(api))
    identity, before = identity.format(address=api), nginx.metrics().upstreams
    assert nginx.get("/", {"Target": api}).status == 200
    metrics = nginx.metrics()
    assert metrics.retries(upstream=identity) == metrics.retries() == 1
    assert metrics.upstreams == before
    assert nginx.retry_lines()[0]["upstream"] == identity


def test_a_unix_socket_goes_by_its_address(nginx, upstream):
    api = upstream(503, 200, at=nginx.dir / "api.sock")
    nginx.start(f"proxy_pass http://{api}; {QUICK}")
    assert nginx.get().status == 200
    assert nginx.metrics().retries(upstream=str(api)) == 1


def test_locations_and_protocols_share_their_upstreams_identity(nginx, port):
    nginx.start("proxy_pass http://api;", http=f"{group(port())} {UNHELD}",
                server="location /app { fastcgi_pass api; }")
    assert nginx.get("/").status == nginx.get("/app").status == 503
    assert nginx.metrics().retries(upstream="api") == 6


def two_locations(first, second):
    return f"""
        location /a {{ proxy_pass http://api; retry on; {first} }}
        location /b {{ proxy_pass http://api; retry on; {second} }}"""


@pytest.mark.parametrize("first, second", [
    ("retry_budget 10%;", ""),
    ("retry_budget 10% min=1;", "retry_budget 10% min=2;"),
    ("retry_budget off;", ""),
    ("retry_budget off; retry_name same;", "retry_name same;"),
])
def test_locations_that_share_an_identity_must_agree(nginx, port, first, second):
    result = nginx.check(http=group(port()), server=two_locations(first, second))
    assert result.returncode == 1
    assert first.split()[0] in result.stderr and "retry_name" in result.stderr


@pytest.mark.parametrize("first, second", [
    ("retry_budget 20% min=10;", ""),
    ("retry_budget off; retry_name own;", ""),
    ("retry_hold on;", "retry_hold off;"),
    ("retry_hold on failures=2;", "retry_hold on failures=3 queue=0;"),
    ("retry_max 9; retry_backoff base=1s; retry_when error;", ""),
])
def test_they_may_differ_in_the_rest_or_under_retry_name(nginx, port, first, second):
    result = nginx.check(http=group(port()), server=two_locations(first, second))
    assert result.returncode == 0, result.stderr


def test_a_location_with_retries_off_need_not_agree(nginx, port):
    result = nginx.check("proxy_pass http://api; retry on; retry_budget off;", http=group(port()),
                         server="location /off { proxy_pass http://api; }")
    assert result.returncode == 0, result.stderr


def test_an_if_with_another_protocol_has_its_own_upstreams_identity(nginx, port):
    nginx.start(f"{UNHELD} proxy_pass http://web; if ($arg_rpc) {{ grpc_pass rpc; }}",
                http=group(port(), name="web") + group(port(), name="rpc"))
    assert nginx.get("/?rpc=1").status == 503
    assert [nginx.metrics().retries(upstream=name) for name in ("web", "rpc")] == [0, 3]
