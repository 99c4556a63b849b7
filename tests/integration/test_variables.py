"""The module's variables, and nginx's $upstream_* beside them."""

import re

import pytest

from support.config import QUICK
from support.steps import CLOSE, Reply
from support.upstream import group
from support.waiting import lasted

SUMMARY = "$retry_attempt $retry_count $retry_outcome"


def summary(record):
    return "{retry_attempt} {retry_count} {retry_outcome}".format(**record)


@pytest.mark.parametrize("script, expected", [
    ((200,), "1 0 ok"), ((503, 503, 200), "3 2 recovered"), ((503,), "4 3 exhausted")])
def test_headers_and_the_access_log_see_the_final_values(nginx, upstream, script, expected):
    nginx.start(f"proxy_pass http://{upstream(*script)}; {QUICK}"
                f'add_header X-Retry "{SUMMARY}" always;')
    assert nginx.get().headers["X-Retry"] == expected
    assert summary(nginx.access_log()[0]) == expected


@pytest.mark.parametrize("value, expected", [
    ("$retry_attempt", ["1", "2", "3"]),
    ("$retry_count", ["0", "1", "2"]),
    ("try-$retry_attempt-of-4", ["try-1-of-4", "try-2-of-4", "try-3-of-4"]),
    ("$mapped", ["first", "again-2", "again-3"]),
    ("$mapped_twice", [None, "yes", "yes"]),
])
def test_the_attempt_is_fresh_in_each_request(nginx, upstream, value, expected):
    api = upstream(503, CLOSE, 200)
    nginx.start(f"proxy_pass http://{api}; proxy_set_header X-Attempt {value}; {QUICK}", http="""
        map $retry_attempt $mapped { 1 first; default again-$retry_attempt; }
        map $mapped $mapped_twice { first ""; default yes; }""")
    assert nginx.request("DELETE", body=b"order").status == 200
    assert [hit.headers["X-Attempt"] for hit in api.hits] == expected
    assert [hit.body for hit in api.hits] == [b"order"] * 3


def test_a_fresh_attempt_leaves_the_other_headers_as_they_were(nginx, upstream):
    api = upstream(503, 200)
    nginx.start(f"""set $who main; mirror /copy; proxy_pass http://{api}; {QUICK}
        proxy_set_header X-Attempt $retry_attempt; proxy_set_header X-Who $who-$msec;""",
                server="location /copy { set $who mirror; return 204; }")
    assert nginx.get().status == 200
    assert api.hits[1].head == api.hits[0].head.replace(b"X-Attempt: 1", b"X-Attempt: 2")


def test_wait_time_adds_up_the_waits_and_not_the_attempts(nginx, upstream):
    api = upstream(200, Reply(503, delay=0.2), 503, 200)
    nginx.start(f"proxy_pass http://{api}; retry on; retry_backoff base=20ms jitter=none;")
    assert nginx.statuses(2) == {200}
    direct, retried = nginx.access_log(2)
    assert direct["retry_wait_time"] == "0.000"
    assert re.fullmatch(r"\d+\.\d{3}", retried["retry_wait_time"])
    assert lasted(float(retried["retry_wait_time"]), 0.06)
    assert lasted(float(retried["request_time"]) - float(retried["retry_wait_time"]), 0.2)


@pytest.mark.parametrize("target", ["/page", "@page", "/healthy"])
def test_values_survive_an_internal_redirect(nginx, upstream, target):
    nginx.start(f"proxy_pass http://{upstream(503)}; error_page 503 {target};", server=f"""
        {QUICK} add_header X-Retry "{SUMMARY}" always;
        location /page {{ return 200; }}
        location @page {{ return 200; }}
        location /healthy {{ proxy_pass http://{upstream()}; }}""")
    assert nginx.get().headers["X-Retry"] == "4 3 exhausted"
    [record] = nginx.access_log()
    assert summary(record) == "4 3 exhausted"
    assert record["retry_trace_id"] == nginx.retry_lines()[0]["trace_id"]


def test_values_describe_the_last_run_that_met_a_failure(nginx, upstream):
    fallback = upstream(503, 200)
    nginx.start(f"proxy_pass http://{upstream(503)}; error_page 503 = @fallback;", server=f"""
        {QUICK} proxy_set_header X-Attempt $retry_attempt;
        location @fallback {{ proxy_pass http://{fallback}; }}""")
    assert nginx.get().text == "upstream 200"
    assert summary(nginx.access_log()[0]) == "2 1 recovered"
    assert [hit.headers["X-Attempt"] for hit in fallback.hits] == ["1", "2"]
    assert len({line["trace_id"] for line in nginx.retry_lines(4)}) == 1


def test_each_request_on_a_connection_starts_afresh(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(503, 200)}; {QUICK}")
    client = nginx.connect()
    assert [client.send().response().status for _ in range(2)] == [200, 200]
    assert list(map(summary, nginx.access_log(2))) == ["2 1 recovered", "1 0 ok"]


def test_upstream_variables_list_every_attempt(nginx, upstream, port):
    refusing, api = port(), upstream(503, CLOSE, Reply(200, delay=0.05))
    nginx.start(f"proxy_pass http://api; {QUICK}", http=group(refusing, f"{api} max_fails=0"))
    assert nginx.get().status == 200
    [record] = nginx.access_log()
    assert record["upstream_addr"] == f"{refusing}, {api}, {api}, {api}"
    assert record["upstream_status"] == "502, 503, 502, 200"
    for timing in "connect", "header", "response":
        assert re.fullmatch(r"((-|\d+\.\d{3}), ){3}\d+\.\d{3}", record[f"upstream_{timing}_time"])
    assert lasted(float(record["upstream_response_time"].split()[-1]), 0.05)


def test_upstream_response_time_leaves_out_the_waits(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream(503)}; retry on; retry_max 1;"
                "retry_backoff base=200ms jitter=none;")
    assert nginx.get().status == 503
    [record] = nginx.access_log()
    assert record["upstream_status"] == "503, 503"
    attempts = sum(map(float, record["upstream_response_time"].split(", ")))
    assert lasted(float(record["request_time"]) - attempts, 0.2)


def test_a_body_that_is_built_from_the_attempt_has_its_own_length(nginx, upstream):
    api = upstream(503, 200)
    nginx.start(f"proxy_pass http://{api}; {QUICK} proxy_set_body kind=$kind;",
                http="map $retry_attempt $kind { 1 new; default repeated; }")
    assert nginx.get().status == 200
    assert [hit.body for hit in api.hits] == [b"kind=new", b"kind=repeated"]
