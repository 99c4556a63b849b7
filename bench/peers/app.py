"""An application for gunicorn that takes as long as the query's `ms` says."""

import sys
import time
from collections.abc import Iterable
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    environ["wsgi.input"].read()
    time.sleep(float(parse_qs(environ["QUERY_STRING"]).get("ms", ["0"])[0]) / 1000)
    start_response("200 OK", [("Content-Length", "1024")])
    return [bytes(1024)]


print("application loaded", file=sys.stderr, flush=True)
