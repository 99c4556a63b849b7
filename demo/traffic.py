"""The demo's client."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage

from stage import Service


@dataclass
class Reply:
    status: int
    reason: str
    headers: HTTPMessage
    body: str
    seconds: float


def get(gateway: Service, path: str, trace_id: str = "") -> Reply:
    started = time.monotonic()
    with closing(HTTPConnection(*gateway.port.address, timeout=15)) as connection:
        connection.request("GET", path, headers={"X-Request-ID": trace_id} if trace_id else {})
        reply = connection.getresponse()
        body = reply.read().decode()
    return Reply(reply.status, reply.reason, reply.headers, body, time.monotonic() - started)


def steady_load(gateway: Service, paths: list[str], rate: int, seconds: int) -> list[list[Reply]]:
    """Asks for each path at a fixed rate, however slow the answers. Returns each path's replies."""
    count = rate * seconds
    pending: dict[str, list[Future[Reply]]] = {path: [] for path in paths}
    started = time.monotonic()
    with ThreadPoolExecutor(max_workers=count * len(paths)) as pool:
        for tick in range(count):
            time.sleep(max(0.0, started + tick / rate - time.monotonic()))
            for path in paths:
                pending[path].append(pool.submit(get, gateway, path))
    return [[future.result() for future in futures] for futures in pending.values()]
