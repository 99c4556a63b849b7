"""A flaky HTTP service, for scripts/demo and the compose file.

/flaky        answers 503 to one request in five, at random
/fails-twice  answers 503, 503, 200, and so on
/broken       always answers 502
/stalls       takes a second over one request in fifty, counted for each query string
Any other path answers 200.
"""

import argparse
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAILURE_RATE = 0.2
STALLS_ONE_IN = 50
STALL_SECONDS = 1

STATUS_BY_PATH: dict[str, Callable[[], int]] = {
    "/flaky": lambda: 503 if random.random() < FAILURE_RATE else 200,
    "/fails-twice": itertools.cycle([503, 503, 200]).__next__,
    "/broken": lambda: 502,
}
COUNTERS: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # Header and body leave in one write.

    def handle(self) -> None:
        # nginx closes the attempt that has lost a race.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        stalls = path == "/stalls" and next(COUNTERS[query]) % STALLS_ONE_IN == 0
        if stalls:
            time.sleep(STALL_SECONDS)
        status = HTTPStatus(STATUS_BY_PATH.get(path, lambda: 200)())
        body = f"{status.phrase}\n".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if stalls:
            self.send_header("X-Stalled", "yes")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8081)
    options = parser.parse_args()
    Server((options.host, options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
