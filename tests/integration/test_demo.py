"""scripts/demo tells the truth and leaves nothing behind."""

import os
import re
import subprocess

import psutil
import pytest

from support.binary import MODULE, NGINX, ROOT
from support.waiting import PATIENCE


@pytest.fixture
def demo(tmp_path):
    environment = {
        **os.environ,
        "RETRY_NGINX": str(NGINX),
        "RETRY_MODULE": MODULE and os.path.abspath(MODULE),
        "TMPDIR": str(tmp_path),
    }
    with subprocess.Popen([ROOT / "scripts/demo"], env=environment, text=True,
                          stdout=subprocess.PIPE) as process:
        yield process
        process.terminate()
    assert not list(tmp_path.iterdir())


def test_demo_shows_each_scene(demo):
    output, _ = demo.communicate(timeout=6 * PATIENCE)

    assert demo.returncode == 0
    flaky_stock, flaky_retry, restart_stock, restart_retry = map(
        float, re.findall(r"([\d.]+)% of", output))
    assert flaky_stock < 95 < flaky_retry
    assert restart_stock < 70 and restart_retry > 95
    stalled_stock, stalled_hedged = map(int, re.findall(r"ms +(\d+) of 300", output))
    assert stalled_hedged < stalled_stock == 6
    assert "503, 503, 200" in output
    assert "retry: trace_id=demo-2 attempt=3 reason=http_503" in output
    assert "Retry-Exhausted: 4" in output
    assert "retry gave up: trace_id=demo-3 attempt=4" in output
    assert re.search(r'gateway_retries_total\{.*reason="http_502".*\} 3$', output, re.M)


def test_interrupted_demo_stops_its_processes(demo):
    assert any(line.startswith("1. ") for line in demo.stdout)
    started = psutil.Process(demo.pid).children(recursive=True)

    demo.terminate()

    assert demo.wait(PATIENCE) == 1
    assert started and not any(process.is_running() for process in started)
