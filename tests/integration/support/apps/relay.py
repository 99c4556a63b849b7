"""Hands the request to the scripted upstream, and sends nothing if that closes without a reply."""

import contextlib
import http.client
import os


def application(environ, start_response):
    body = environ["wsgi.input"].read()
    address = os.environ["RELAY_TO"].removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address)) as upstream:
        uri = environ.get("REQUEST_URI") or environ["RAW_URI"]
        upstream.request(environ["REQUEST_METHOD"], uri, body)
        reply = upstream.getresponse()
        start_response(f"{reply.status} {reply.reason}", reply.getheaders())
        return [reply.read()]
