"""Lines in the error log, the JSON log, and the trace id in both."""

import datetime
import re
import signal

import pytest

from support.config import PARKED, UNHELD
from support.steps import CLOSE, Reply
from support.upstream import group
from support.waiting import eventually

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEPARENT = f"00-{TRACE}-00f067aa0ba902b7-01"
STEADY = ("proxy_pass http://api; proxy_http_version 1.0; retry on; retry_max 2;"
          "retry_backoff base=2ms jitter=none;")


def test_each_retry_and_the_giving_up_show_at_nginxs_default_level(nginx, upstream):
    nginx.start(f"{STEADY} error_log default.log;", http=group(upstream(503, CLOSE, 504)))
    assert nginx.get("/", {"traceparent": TRACEPARENT}).status == 503
    nginx.stop()
    assert re.findall(r"\[error\] .*? (retry.*upstream=api)", nginx.read("default.log")) == [
        f"retry: trace_id={TRACE} attempt=2 reason=http_503 delay_ms=2 upstream=api",
        f"retry: trace_id={TRACE} attempt=3 reason=error delay_ms=4 upstream=api",
        f"retry gave up: trace_id={TRACE} attempt=3 reason=http_504 outcome=exhausted upstream=api",
    ]


def test_success_adds_no_line_of_its_own(nginx, upstream):
    nginx.start(STEADY, http=group(upstream(200, 503, 200)))
    assert nginx.statuses(2) == {200}
    nginx.stop()
    assert (len(nginx.retry_lines()), nginx.gave_up_lines()) == (1, [])


def test_a_failure_that_is_not_retried_says_why(nginx, upstream):
    nginx.start(STEADY, http=group(upstream(503)))
    assert nginx.request("POST", "/", {"X-Request-ID": "abc"}).status == 503
    assert nginx.gave_up_lines(1) == [{"trace_id": "abc", "attempt": "1", "reason": "http_503",
                                       "outcome": "not_idempotent", "upstream": "api"}]


def test_a_retry_is_logged_when_it_is_scheduled(nginx, upstream):
    api = upstream(503)
    nginx.start(f"proxy_pass http://{api}; {PARKED}")
    nginx.send()
    assert nginx.retry_lines(1)[0]["attempt"] == "2"
    assert len(api.hits) == 1


@pytest.mark.parametrize("level", ["info", "notice", "warn", "error"])
def test_retry_log_level(nginx, upstream, level):
    nginx.start(f"{STEADY} retry_log_level {level};", http=group(upstream(503)))
    assert nginx.get().status == 503
    nginx.gave_up_lines(1)
    assert re.findall(r"\[(\w+)\] .* retry( gave up)?: ", nginx.error_log) == \
        [(level, ""), (level, ""), (level, " gave up")]


@pytest.mark.parametrize("target", ["off", "retry.log"])
def test_the_error_log_is_spared_but_retries_are_counted(nginx, upstream, target):
    nginx.start(f"{STEADY} retry_log {target};", http=group(upstream(503)))
    assert nginx.get().status == 503
    assert nginx.metrics().retries() == 2
    assert nginx.retry_lines() == nginx.gave_up_lines() == []
    assert not (nginx.dir / "off").exists()


def test_the_json_log(nginx, upstream):
    first, second = upstream(503), upstream(CLOSE)
    nginx.start(f"{STEADY} retry_log retry.log;", http=group(first, second))
    assert nginx.request("DELETE", "/a/b?token=secret", {"X-Request-ID": "abc"}).status == 503
    records = nginx.json_lines("retry.log", 3)
    for record in records:
        age = datetime.datetime.now(datetime.UTC) - \
            datetime.datetime.fromisoformat(record.pop("time"))
        assert abs(age.total_seconds()) < 60
    common = {"trace_id": "abc", "upstream": "api", "method": "DELETE", "uri": "/a/b"}
    assert records == [common | each for each in [
        {"event": "retry", "attempt": 2, "reason": "http_503", "delay_ms": 2, "server": f"{first}"},
        {"event": "retry", "attempt": 3, "reason": "error", "delay_ms": 4, "server": f"{second}"},
        {"event": "gave_up", "attempt": 3, "reason": "http_503", "outcome": "exhausted",
         "server": f"{first}"},
    ]]


def test_locations_choose_their_own_log(nginx, upstream):
    nginx.start(STEADY, http=f"{group(upstream(503))} retry_log all.log;", server=f"""
        location /own {{ {STEADY} retry_log own.log; }}
        location /text {{ {STEADY} retry_log error_log; }}""")
    assert {nginx.get(uri).status for uri in ("/", "/own", "/text")} == {503}
    assert [record["uri"] for record in nginx.json_lines("all.log", 3)] == ["/"] * 3
    assert [record["uri"] for record in nginx.json_lines("own.log", 3)] == ["/own"] * 3
    assert len(nginx.retry_lines()) == 2


def test_lines_from_several_workers_never_interleave(nginx, port):
    nginx.start(f"proxy_pass http://{port()}; {UNHELD} retry_max 50; retry_budget off;"
                "retry_timeout 0; retry_log retry.log; error_log /dev/null;",
                workers=4, listen="reuseport")
    uri = "/" + "x" * 6000
    clients = [client.send("GET", uri) for client in nginx.connect_to_each_worker().values()]
    assert {client.response().status for client in clients} == {503}
    assert len(nginx.json_lines("retry.log", 4 * 51)) == 4 * 51


def test_usr1_reopens_the_json_log(nginx, upstream):
    nginx.start(f"{STEADY} retry_log retry.log;", http=group(upstream(503, 200, 503, 200)))
    assert nginx.get("/before").status == 200
    (nginx.dir / "retry.log").rename(nginx.dir / "retry.log.1")
    nginx.signal(signal.SIGUSR1)
    eventually(lambda: nginx.error_log.count("reopening logs") >= 2, "master and worker to reopen")
    assert nginx.get("/after").status == 200
    assert [record["uri"] for record in nginx.json_lines("retry.log.1")] == ["/before"]
    assert [record["uri"] for record in nginx.json_lines("retry.log")] == ["/after"]


@pytest.mark.parametrize("headers, setting, expected", [
    ({"traceparent": TRACEPARENT, "X-Request-ID": "abc"}, "", TRACE),
    ({"Traceparent": f"01-{TRACE}-00f067aa0ba902b7-01-more"}, "", TRACE),
    ({"traceparent": TRACEPARENT[:-1], "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": TRACEPARENT.replace(TRACE, "0" * 32), "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": "ff" + TRACEPARENT[2:], "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": TRACEPARENT.replace(TRACE, TRACE.upper()), "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": TRACEPARENT.replace("f067aa", "F067AA"), "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": "0A" + TRACEPARENT[2:], "X-Request-ID": "abc"}, "", "abc"),
    ({"traceparent": TRACEPARENT[:-2] + "0B", "X-Request-ID": "abc"}, "", "abc"),
    ({"X-Request-ID": "x" * 500}, "", "x" * 128),
    ({"X-Request-ID": ""}, "", None),
    ({}, "", None),
    ({"traceparent": TRACEPARENT, "X-Own": "7"}, "retry_trace_id own-$http_x_own;", "own-7"),
])
def test_the_trace_id_is_the_same_everywhere(nginx, upstream, headers, setting, expected):
    api = upstream(503)
    nginx.start(f"{STEADY} {setting} proxy_set_header X-Trace $retry_trace_id;"
                "proxy_set_header X-Own-ID $request_id;", http=group(api))
    seen = {nginx.get("/", headers).problem()["trace_id"], nginx.access_log()[0]["retry_trace_id"]}
    seen |= {line["trace_id"] for line in nginx.gave_up_lines(1) + nginx.retry_lines()}
    seen |= {hit.headers["X-Trace"] for hit in api.hits}
    assert seen == {expected or api.hits[0].headers["X-Own-ID"]}


def test_an_odd_trace_id_stays_one_value(nginx, upstream):
    odd = 'a b attempt=9 "q" \\ \t\x01'
    nginx.start(STEADY, http=group(upstream(503)),
                server=f"location /json {{ {STEADY} retry_log retry.log; }}")
    for uri in "/", "/json":
        assert nginx.get(uri, {"X-Request-ID": odd + "z"}).problem()["trace_id"] == odd + "z"
    assert {record["trace_id"] for record in nginx.json_lines("retry.log", 3)} == {odd + "z"}
    assert re.findall(r"retry: trace_id=[!-~]+ attempt=(\d) reason", nginx.error_log) == ["2", "3"]


def test_retry_trace_id_is_evaluated_once(nginx, upstream):
    api = upstream(Reply(503, delay=0.01), 200)
    nginx.start(f"{STEADY} retry_trace_id $msec; proxy_set_header X-Trace $retry_trace_id;",
                http=group(api))
    assert nginx.get().status == 200
    assert {hit.headers["X-Trace"] for hit in api.hits} == {nginx.retry_lines(1)[0]["trace_id"]}
