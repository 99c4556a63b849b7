"""What `nginx -t` accepts, and what it says about the rest."""

import pytest

VALID = """
    retry on
    retry off
    retry ON
    retry_max 0
    retry_max 100
    retry_backoff base=1ms
    retry_backoff base=5s
    retry_backoff max=1m
    retry_backoff jitter=full
    retry_backoff jitter=NONE max=1s base=1s
    retry_when error timeout invalid_header http_408 http_429 http_500 http_599 grpc_unavailable
    retry_when ERROR Http_503
    retry_methods GET put PROPFIND M-SEARCH
    retry_idempotent $http_idempotency_key $arg_safe
    retry_bypass $http_x_no_retry 0
    retry_timeout 0
    retry_timeout 500ms strict
    retry_try_timeout 0
    retry_try_timeout 50ms
    retry_after off
    retry_budget off
    retry_budget 5%
    retry_budget 100% min=0
    retry_hold off
    retry_hold on
    retry_hold on failures=1 queue=0
    retry_hold on queue=5000 failures=100
    retry_exhausted auto
    retry_exhausted describe
    retry_exhausted pass
    retry_request_buffering on
    retry_name billing
    retry_trace_id $http_x_trace
    retry_log retry.log
    retry_log error_log
    retry_log off
    retry_log_level info
    retry_log_level notice
    retry_log_level warn
    retry_log_level error
    retry_dry_run on
""".strip().split("\n    ")

ONE_OF_EACH = "".join({line.split()[0]: f"{line};" for line in VALID}.values())

# The directive, the part of it that is wrong, and a word of what is allowed.
WRONG = [
    ("retry maybe", "maybe", "off"),
    ("retry_max 101", "101", "100"),
    ("retry_max -1", "-1", "100"),
    ("retry_max many", "many", "100"),
    ("retry_max 18446744073709551617", "18446744073709551617", "100"),
    ("retry_backoff base=soon", "soon", "time"),
    ("retry_backoff max=-1s", "-1s", "time"),
    ("retry_backoff jitter=some", "some", "equal"),
    ("retry_backoff 100ms", "100ms", "base="),
    ("retry_backoff base=3s max=1s", "3s", "max"),
    ("retry_when http_404", "http_404", "http_429"),
    ("retry_when error http_200", "http_200", "http_408"),
    ("retry_when http_600", "http_600", "timeout"),
    ("retry_when http_50", "http_50", "timeout"),
    ("retry_when non_idempotent", "non_idempotent", "timeout"),
    ("retry_methods GET,PUT", "GET,PUT", "method"),
    ("retry_timeout soon", "soon", "time"),
    ("retry_timeout 1s lax", "lax", "strict"),
    ("retry_try_timeout -5ms", "-5ms", "time"),
    ("retry_after maybe", "maybe", "off"),
    ("retry_budget 20", "20", "%"),
    ("retry_budget -1%", "-1%", "off"),
    ("retry_budget 20% min=few", "few", "min="),
    ("retry_budget 20% max=3", "max=3", "min="),
    ("retry_hold maybe", "maybe", "off"),
    ("retry_hold on failures=0", "failures=0", "100"),
    ("retry_hold on failures=101", "failures=101", "100"),
    ("retry_hold on queue=long", "long", "queue="),
    ("retry_hold on size=3", "size=3", "queue="),
    ("retry_exhausted hide", "hide", "describe"),
    ("retry_request_buffering maybe", "maybe", "off"),
    ("retry_name $host", "$host", "variable"),
    ("retry_log_level debug", "debug", "notice"),
    ("retry_dry_run maybe", "maybe", "off"),
]


def refusal(result):
    assert result.returncode == 1
    return result.stderr.partition("[emerg]")[2].rpartition(" in /")[0]


@pytest.mark.parametrize("directive", VALID)
def test_a_valid_value_is_accepted(nginx, port, directive):
    result = nginx.check(f"proxy_pass http://{port()}; {directive};")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("context", ["http", "server", "location"])
def test_every_directive_is_accepted_in(nginx, context):
    result = nginx.check(**{context: ONE_OF_EACH})
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("directive, value, allowed", WRONG)
def test_a_wrong_value_is_named_with_what_is_allowed(nginx, directive, value, allowed):
    name = f'"{directive.split()[0]}"'
    message = refusal(nginx.check(f"{directive};"))
    assert name in message and value in message
    assert allowed in message.replace(name, "").replace(value, "", 1)


@pytest.mark.parametrize("directive", ["retry_idempotent", "retry_bypass", "retry_trace_id"])
def test_an_unknown_variable_is_refused(nginx, directive):
    result = nginx.check(f"{directive} $misspelt;")
    assert result.returncode == 1 and 'unknown "misspelt" variable' in result.stderr


@pytest.mark.parametrize("directive", [
    "retry on", "retry_max 1", "retry_backoff base=1s", "retry_timeout 1s", "retry_budget off",
    "retry_hold on", "retry_name billing"])
def test_a_repeated_directive_is_refused(nginx, directive):
    assert "duplicate" in refusal(nginx.check(f"{directive}; {directive};"))


@pytest.mark.parametrize("context", ["http", "server"])
def test_retry_metrics_belongs_in_a_location(nginx, context):
    assert "not allowed here" in refusal(nginx.check(**{context: "retry_metrics;"}))


def test_a_log_that_cannot_be_opened_is_named(nginx, port):
    result = nginx.check(f"proxy_pass http://{port()}; retry on; retry_log missing/retry.log;")
    assert result.returncode == 1 and "missing/retry.log" in result.stderr
