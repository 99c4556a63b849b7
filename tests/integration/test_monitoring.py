"""The files under docker/: alert rules, dashboard and compose file."""

import json
import re
import subprocess
import sys
from contextlib import closing
from threading import Event
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from support.binary import ROOT
from support.client import Client
from support.config import QUICK
from support.holding import hold
from support.shipped import adapted, start_shipped
from support.steps import HANG, Raw, Reply
from support.upstream import group
from support.waiting import eventually

RULES = yaml.safe_load((ROOT / "docker/prometheus/alerts.yml").read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "docker/grafana/dashboard.json").read_text())

# Each alert, with an upstream whose trouble must raise it.
ALERTS = {
    ("GatewayRetryRatioHigh", "app"),
    ("GatewayRetryBudgetRefusing", "app"),
    ("GatewayRequestsExhausted", "app"),
    ("GatewayUpstreamHeld", "app_held"),
    ("GatewayRepliesBroken", "cutting"),
    ("GatewayClientsLeaving", "frozen"),
    ("GatewayServerAvoided", "sick"),
    ("GatewayUpstreamFlapping", "flapping"),
    ("GatewayRequestsOftenHeld", "flapping"),
    ("GatewayHedgesLosing", "slow"),
}


def run(*command, **options):
    result = subprocess.run(command, cwd=ROOT, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Server:
    def __init__(self, port, *command):
        self.port = port
        self.process = subprocess.Popen(command)

    def close(self):
        self.process.terminate()
        self.process.wait()


class Prometheus(Server):
    def __init__(self, port, config):
        super().__init__(port, "prometheus", f"--config.file={config}", "--log.level=warn",
                         f"--web.listen-address={port}", f"--storage.tsdb.path={config.parent}/db")

    def api(self, path, **parameters):
        """The data of the answer, or None while Prometheus is starting."""
        with closing(Client(self.port.address)) as client:
            response = client.send(uri=f"/api/v1/{path}?{urlencode(parameters)}").response()
        assert response.status in (200, 503), response.text
        return response.json()["data"] if response.status == 200 else None

    def has_values(self, query):
        return bool(self.labels(query))

    def labels(self, query):
        """Those of each series that has a value."""
        data = self.api("query", query=query) or {"result": []}
        return [series["metric"] for series in data["result"] if series["value"][1] != "NaN"]


@pytest.fixture
def troubled(upstream):
    """Servers for the troubles that the compose file's upstream can't play."""
    return SimpleNamespace(
        healthy=upstream(), sick=upstream(503), flapping=upstream(closed=True),
        frozen=upstream(HANG), slow=upstream(), stalling=upstream(HANG, 200),
        cutting=upstream(Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nbegun")))


@pytest.fixture
def gateway(nginx, own, port, troubled):
    """The compose file's gateway, before its upstream and the troubled ones."""
    hedging = "retry_hedge on after=100ms max=100%;"
    settings = {"sick": QUICK, "flapping": f"{hold()} retry_max 1;", "frozen": "", "cutting": "",
                "slow": hedging, "stalling": hedging}
    groups = group(troubled.healthy, troubled.sick, name="sick") + "".join(
        group(getattr(troubled, name), name=name) for name in settings if name != "sick")
    locations = "".join(f"location /{name} {{ proxy_pass http://{name}; {directives} }}"
                        for name, directives in settings.items())
    at = port()
    own(Server(at, sys.executable, ROOT / "demo/upstream.py", f"--port={at.number}"))
    eventually(at.accepts, "the upstream")
    return start_shipped(nginx, "docker/gateway.conf", {
        "listen 8080": f"listen {nginx.port}",
        "listen 9113": f"listen {nginx.metrics_port}",
        "location = /metrics": "location ~ ^/(metrics)?$",
        "upstream:8081": at,
        "upstream app": f"{groups} upstream app",
        "location /hold/": f"{locations} location /hold/",
    })


@pytest.fixture
def prometheus(gateway, own, port):
    """The compose file's Prometheus, once it has scraped the gateway."""
    config = gateway.write("prometheus.yml", adapted("docker/prometheus/prometheus.yml", {
        "_interval: 5s": "_interval: 1s",
        "alerts.yml": ROOT / "docker/prometheus/alerts.yml",
        "gateway:9113": gateway.metrics_port,
    }))
    server = own(Prometheus(port(), config))
    eventually(server.port.accepts, "Prometheus")
    eventually(lambda: server.has_values("gateway_retries_total"), "the first scrape")
    return server


def send_failing_traffic(gateway):
    """Recovers once, empties one upstream's budget, and takes the other down."""
    assert gateway.get("/fails-twice").status == 200
    for client in [gateway.send(uri="/broken") for _ in range(150)]:
        assert client.response().status in (502, 503)
    for _ in range(10):
        gateway.send(uri="/hold/broken")


def meet_each_trouble(gateway, troubled):
    eventually(lambda: gateway.get("/sick") and gateway.metrics().total(
        "gateway_retry_server_avoided"), "the sick server to be avoided")

    for outages in range(4):
        client = gateway.send(uri="/flapping")
        eventually(lambda: gateway.metrics().total(
            "gateway_retry_outages_total", upstream="flapping") > outages, "an outage")
        troubled.flapping.open()
        assert client.response().status == 200
        troubled.flapping.close()

    client = gateway.send(uri="/frozen")
    troubled.frozen.wait_for_hits(1)
    client.close()
    gateway.send(uri="/cutting")

    hedged = Event()
    troubled.slow.script(Reply(delay=hedged), lambda hit: hedged.set() or HANG)
    assert gateway.get("/slow").status == gateway.get("/stalling").status == 200


def queries(panel):
    return [target["expr"].replace("$upstream", ".*").replace("$__rate_interval", "1m")
            .replace("$__range", "30m") for target in panel["targets"]]


def test_alert_rules_pass_their_cases():
    cases = "docker/prometheus/alerts.test.yml"
    run("promtool", "test", "rules", cases)
    tested = set(re.findall(r"alertname: (\w+)", (ROOT / cases).read_text()))
    assert tested == {rule["alert"] for rule in RULES}


def test_metrics_are_clean_under_promtool(gateway):
    send_failing_traffic(gateway)
    with closing(Client(gateway.metrics_port.address)) as client:
        metrics = client.send(uri="/metrics").response().text

    assert "gateway_retries_total{" in metrics
    run("promtool", "check", "metrics", input=metrics)


def test_failing_traffic_shows_in_every_alert_and_panel(gateway, troubled, prometheus):
    assert not any(prometheus.has_values(rule["expr"]) for rule in RULES)

    meet_each_trouble(gateway, troubled)
    send_failing_traffic(gateway)

    def pending_alerts():
        return {(alert["labels"]["alertname"], alert["labels"]["upstream"])
                for alert in prometheus.api("alerts")["alerts"]}

    assert {name for name, _ in ALERTS} == {rule["alert"] for rule in RULES}
    eventually(lambda: pending_alerts() >= ALERTS, "every alert")
    for panel in DASHBOARD["panels"]:
        for query in queries(panel):
            eventually(lambda: prometheus.has_values(query), f"values in '{panel['title']}'")

    avoided, = (panel for panel in DASHBOARD["panels"] if panel["title"] == "Servers avoided")
    assert prometheus.labels(*queries(avoided)) == [
        {"upstream": "sick", "server": str(troubled.sick)}]

    _, menu = DASHBOARD["templating"]["list"]
    metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", menu["query"]).groups()
    assert set(prometheus.api(f"label/{label}/values", **{"match[]": metric})) == {
        "app", "app_held", "sick", "flapping", "frozen", "cutting", "slow", "stalling"}


def test_the_dashboard_and_the_rules_use_every_family(gateway):
    families = re.findall(r"# TYPE (\w+)", gateway.scrape().text)

    assert [name for name in families if name not in json.dumps(DASHBOARD)] == []
    assert [name for name in families if name not in json.dumps(RULES)] == [
        "gateway_retry_delay_seconds", "gateway_retry_waiting",
        "gateway_retry_server_attempts_total"]


def test_the_first_releases_series_keep_their_labels_and_values(gateway):
    samples = gateway.metrics().samples

    def values(label):
        return {each.labels[label] for each in samples if label in each.labels and each.name in {
            "gateway_retry_requests_total", "gateway_retry_delay_seconds_bucket"}}

    for name, labels in {
        "gateway_retries_total": ("upstream", "reason"),
        "gateway_retry_requests_total": ("upstream", "outcome"),
        "gateway_retry_delay_seconds_bucket": ("upstream", "le"),
        "gateway_retry_waiting": ("upstream",),
        "gateway_retry_upstream_down": ("upstream",),
    }.items():
        assert {tuple(each.labels) for each in samples if each.name == name} == {labels}
    assert values("le") == set("0.01 0.025 0.05 0.1 0.25 0.5 1 2.5 5 10 +Inf".split())
    assert values("outcome") >= set("""ok recovered exhausted deadline budget retry_after
        not_idempotent body declined stale down client_closed dry_run""".split())


def test_compose_file_is_valid_and_its_files_exist():
    run("docker-compose", "--file", "docker/compose.yml", "config", "--quiet")
    services = yaml.safe_load((ROOT / "docker/compose.yml").read_text())["services"]

    mounted = [volume.split(":")[0] for each in services.values() for volume in each["volumes"]]

    assert [path for path in mounted if not (ROOT / "docker" / path).exists()] == []
