"""Asynchronous file I/O. Debian's nginx has threads but no file AIO; scripts/sanitize has both."""

import subprocess
from pathlib import Path

import pytest

from support.binary import BUILD, LOAD_MODULE, NGINX
from support.config import PATIENT, QUICK, UNHELD
from support.steps import CLOSE, MAINTENANCE, Reply
from support.upstream import group

ZONE = "proxy_cache_path cache keys_zone=pages:1m;"
CACHE = "proxy_cache pages; proxy_cache_valid any 1h;"
LARGE = bytes(range(256)) * 2000
EXPIRED = {"X-Accel-Expires": "@1000000000", "ETag": '"v1"'}


def built_with(option):
    return pytest.mark.skipif(option not in BUILD, reason=f"needs nginx built {option}")


@pytest.fixture(params=[
    pytest.param("aio on;", marks=built_with("--with-file-aio")),
    pytest.param("aio threads; aio_write on;", marks=built_with("--with-threads")),
    pytest.param("aio threads; sendfile on;", marks=built_with("--with-threads")),
])
def start(request, nginx):
    def with_aio(api, settings):
        nginx.write("html/offline.html", LARGE)
        nginx.start(f"proxy_pass http://{api}; {settings}", http=f"{ZONE} {request.param}",
                    server="location /offline.html { }")
    return with_aio


def test_a_body_is_replayed_from_its_temp_file(nginx, upstream, start):
    api = upstream(503, CLOSE, Reply(body=LARGE))
    start(api, QUICK)
    assert nginx.request("DELETE", body=LARGE).body == LARGE
    assert [hit.body == LARGE for hit in api.hits] == [True] * 3


def test_a_reply_may_come_while_the_temp_file_is_being_read(nginx, upstream, start):
    api = upstream(*[Reply(503, after_bytes=1)] * 3, 200)
    start(api, f"{QUICK} retry_timeout 0; client_max_body_size 0;")
    assert nginx.request("DELETE", body=LARGE * 10).text == "upstream 200"
    assert api.hits[-1].body == LARGE * 10


def test_each_retry_reads_the_expired_entry_again(nginx, upstream, start):
    api = upstream(Reply(200, EXPIRED, LARGE), 503, CLOSE, Reply(304, {"X-Accel-Expires": 3600}))
    start(api, f"{QUICK} {CACHE} proxy_cache_revalidate on;")
    for count in (1, 2, 3):
        assert nginx.get().body == LARGE
        last = nginx.access_log(count)[-1]
    assert last["upstream_cache_status"] == "HIT"
    assert [hit.headers["If-None-Match"] for hit in api.hits] == [None] + ['"v1"'] * 3


def test_a_stale_entry_is_read_after_a_retry(nginx, upstream, start):
    api = upstream(Reply(200, EXPIRED, LARGE), 503, CLOSE)
    start(api, f"{QUICK} {CACHE} proxy_cache_use_stale error;")
    for count in (1, 2):
        assert nginx.get().body == LARGE
        outcomes = nginx.outcomes(count)
    assert outcomes == ["ok", "stale"] and len(api.hits) == 3


def test_a_retry_reads_what_another_request_has_cached(nginx, upstream, start):
    api = upstream(lambda hit: Reply(body=LARGE) if "Filler" in hit.headers else 503)
    start(api, f"{PATIENT} {CACHE}")
    waiting = nginx.send()
    nginx.retry_lines(1)
    assert nginx.get("/", {"Filler": "yes"}).body == LARGE
    assert waiting.response().body == LARGE


def test_a_last_failure_takes_the_place_of_an_expired_entry(nginx, upstream, start):
    api = upstream(Reply(200, EXPIRED), Reply(503, MAINTENANCE.headers, LARGE))
    start(api, f"{QUICK} {CACHE}")
    for count, body in enumerate([b"upstream 200", LARGE, LARGE], 1):
        assert nginx.get().body == body
        nginx.access_log(count)
    assert len(api.hits) == 5


def test_an_error_page_is_read_after_the_last_retry(nginx, port, start):
    start(port(), f"{UNHELD} proxy_cache pages; error_page 502 /offline.html;")
    response = nginx.get()
    assert (response.status, response.body == LARGE) == (502, True)


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    """The load_module line of support/aio_probe.c, compiled for the nginx under test."""
    if not (NGINX.parent / "ngx_auto_config.h").exists():
        pytest.skip("needs an nginx that is still in its build tree")
    library = tmp_path_factory.mktemp("probe") / "aio_probe.so"
    includes = {NGINX.parent, *(each.parent for each in NGINX.parents[1].glob("src/**/*.h"))}
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library,
                    *(f"-I{each}" for each in includes if each.name != "win32"),
                    Path(__file__).parent / "support/aio_probe.c"], check=True)
    return f"load_module {library};"


@pytest.fixture(params=["loaded first", "loaded last"])
def load(request, probe):
    return LOAD_MODULE + probe if request.param == "loaded first" else probe + LOAD_MODULE


@pytest.mark.parametrize("setting", ["", "retry_dry_run on;"])
@pytest.mark.parametrize("location", [
    "aio_probe;",
    "proxy_pass http://api; aio_probe;",
    "proxy_pass http://api; if ($request_method = PROBE) { aio_probe; }",
    "proxy_pass http://api; limit_except GET { aio_probe; }",
    "aio_probe; if ($request_method = GET) { proxy_pass http://api; }",
    "proxy_pass http://api; aio_probe_method;",
    "proxy_pass http://$arg_to; aio_probe_method;",
])
def test_another_handler_never_sees_a_read_in_progress(nginx, port, load, location, setting):
    nginx.start(location, load=load, http=f"{ZONE} {CACHE} {QUICK} {setting} {group(port())}")
    assert nginx.request("PROBE").text == "idle"


@pytest.mark.parametrize("target", ["api", "$arg_to"])
def test_a_pass_that_another_handler_wraps_is_retried(nginx, upstream, load, target):
    api = upstream(503, CLOSE, 200)
    nginx.start(f"proxy_pass http://{target}; aio_probe_method;", load=load,
                http=f"{ZONE} {CACHE} {QUICK} {group(api)}")
    assert nginx.get("/?to=api").text == "upstream 200"
    assert len(api.hits) == 3
