"""The demo: six short scenes through a real nginx. scripts/demo runs it."""

import re
import signal
import statistics
import sys
import tempfile
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.metrics import Metrics
from stage import Service, flaky_upstream, nginx
from traffic import Reply, get, steady_load

# The locations of nginx-conf/demo.conf.
SETTINGS = {"stock": "stock nginx", "retry": "retry on"}
BAR_WIDTH = 25
RESTART_SECONDS = 3


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m\n" if sys.stdout.isatty() else f"\n{text}\n", flush=True)


def show(text: str) -> None:
    print(textwrap.indent(text, "   "), flush=True)


def show_success(location: str, replies: list[Reply]) -> None:
    share = sum(reply.status == 200 for reply in replies) / len(replies)
    bar = ("#" * round(share * BAR_WIDTH)).ljust(BAR_WIDTH, ".")
    slowest = max(reply.seconds for reply in replies)
    show(f"{SETTINGS[location]:<14}{bar} {share:6.1%} of {len(replies)}, slowest {slowest:.2f} s")


def compare(gateway: Service, path: str, rate: int, seconds: int) -> None:
    paths = [f"/{location}{path}" for location in SETTINGS]
    for location, replies in zip(SETTINGS, steady_load(gateway, paths, rate, seconds)):
        show_success(location, replies)


def show_log(error_log: Path, trace_id: str) -> None:
    show("\nIn the error log:")
    for line in re.findall(rf"retry[a-z ]*: trace_id={trace_id} [^,\n]*", error_log.read_text()):
        show(f"  {line}")


def flaky_traffic(gateway: Service) -> None:
    heading("1. The upstream fails one request in five. How many succeed?")
    compare(gateway, "/flaky", rate=100, seconds=3)


def one_request(gateway: Service, error_log: Path) -> None:
    heading("2. One request, which fails twice")
    reply = get(gateway, "/retry/fails-twice", trace_id="demo-2")
    show(f"The upstream answered  {reply.headers['X-Statuses']}")
    show(f"nginx waited           {reply.headers['X-Waited']} s")
    show(f"The client got         {reply.status} {reply.reason} ({reply.headers['X-Outcome']})")
    show_log(error_log, "demo-2")


def giving_up(gateway: Service, error_log: Path) -> None:
    heading("3. One request, which always fails")
    reply = get(gateway, "/retry/broken", trace_id="demo-3")
    show(f"{reply.status} {reply.reason}")
    for name in ("Content-Type", "Retry-Exhausted"):
        show(f"{name}: {reply.headers[name]}")
    show("\n" + textwrap.fill(reply.body.replace(',"', ', "'), width=90, subsequent_indent=" "))
    show_log(error_log, "demo-3")


def restart_under_load(gateway: Service, upstream: Service) -> None:
    heading(f"4. The upstream is killed, and is back {RESTART_SECONDS} s later. How many succeed?")
    with ThreadPoolExecutor() as pool:
        load = pool.submit(compare, gateway, "/", rate=50, seconds=RESTART_SECONDS + 2)
        time.sleep(1)
        upstream.stop()
        time.sleep(RESTART_SECONDS)
        upstream.start()
        load.result()
    show("\nA request that reaches no server waits for one, for up to retry_timeout (5 s).")


def slow_tail(gateway: Service) -> None:
    heading("5. The upstream stalls for a second on one request in fifty. How long do they take?")
    settings = {"stock": "stock nginx", "hedge": "retry_hedge on"}
    paths = [f"/{location}/stalls?{location}" for location in settings]
    show(f"{'':<14}{'median':>10}{'p99':>10}{'stalled':>12}{'load':>8}")
    for name, replies in zip(settings.values(), steady_load(gateway, paths, rate=150, seconds=2)):
        cuts = statistics.quantiles((reply.seconds * 1000 for reply in replies), n=100)
        stalled = sum("X-Stalled" in reply.headers for reply in replies)
        load = 1 + statistics.mean(int(reply.headers.get("X-Retries", 0)) for reply in replies)
        show(f"{name:<14}{cuts[49]:7.0f} ms{cuts[98]:7.0f} ms"
             f"{stalled:5} of {len(replies)}{load:7.2f}x")
    show("\nA request that takes unusually long is sent again, and the first reply wins.")


def metrics(gateway: Service) -> None:
    heading("6. What Prometheus sees (the counters that are not 0)")
    for sample in Metrics(get(gateway, "/metrics").body).samples:
        if sample.name.endswith("_total") and sample.value:
            show(str(sample))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="retry-demo-") as directory:
        prefix = Path(directory)
        with flaky_upstream(prefix / "upstream") as upstream, nginx(prefix, upstream) as gateway:
            print(f"nginx runs nginx-conf/demo.conf at {gateway.port}, for about 15 seconds.")
            flaky_traffic(gateway)
            one_request(gateway, prefix / "error.log")
            giving_up(gateway, prefix / "error.log")
            restart_under_load(gateway, upstream)
            slow_tail(gateway)
            metrics(gateway)
    print("\nEverything is stopped. To use the module in your own nginx, see docs/install.md.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("\nInterrupted. Everything is stopped.")
