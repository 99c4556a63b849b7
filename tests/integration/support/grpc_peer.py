"""A real gRPC server that follows a script, and a real client."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor

import grpc

from .upstream import Hit, Upstream
from .waiting import PATIENCE

METHOD = "/test.Echo/Say"
CHAT = "/test.Echo/Chat"

RETRYING = {"methodConfig": [{"name": [{"service": "test.Echo"}], "retryPolicy": {
    "maxAttempts": 4, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]}


class GrpcUpstream(Upstream):
    """Echoes messages. A step is a grpc.StatusCode, or a function from the context to one.

    A call to CHAT plays its step after one message, and then echoes each as it comes.
    """

    def open(self):
        self._listener = grpc.server(ThreadPoolExecutor(2), handlers=[self])
        self._listener.add_insecure_port(str(self.at))
        self._listener.start()

    def close(self):
        if self._listener:
            self._listener.stop(None).wait()

    def restart_gracefully(self):
        """Sends GOAWAY, finishes the calls that it has, and starts again."""
        self._listener.stop(PATIENCE).wait()
        self.open()

    def service(self, details):
        handler = self._chat if details.method == CHAT else self._echo
        return grpc.stream_stream_rpc_method_handler(handler)

    def _chat(self, messages, context):
        first = next(messages)
        yield from self._echo([first], context)
        yield from messages

    def _echo(self, messages, context):
        messages = list(messages)
        metadata = dict(context.invocation_metadata())
        hit = Hit("POST", METHOD, "HTTP/2", metadata, b"", 0, b"".join(messages), complete=True)
        self.hits.append(hit)
        step = next(self._steps)
        code = step(context) if callable(step) else step
        if code != grpc.StatusCode.OK:
            context.abort(code, "scripted")
        yield from messages


class GrpcClient:
    def __init__(self, address, retries=False):
        """With `retries`, it makes four attempts of its own at a call that is UNAVAILABLE."""
        options = [("grpc.enable_retries", int(retries)), ("grpc.enable_http_proxy", 0),
                   ("grpc.service_config", json.dumps(RETRYING))]
        self._channel = grpc.insecure_channel("%s:%d" % address, options)

    def say(self, message):
        """Returns the future of a unary call."""
        return self._channel.unary_unary(METHOD).future(message, timeout=PATIENCE)

    def say_each(self, messages):
        """Returns the iterator of a streaming call's replies."""
        return self._channel.stream_stream(METHOD)(iter(messages), timeout=PATIENCE)

    def chat(self, messages):
        """Yields the reply to each message, and only then sends the next."""
        outbox = queue.SimpleQueue()
        replies = self._channel.stream_stream(CHAT)(iter(outbox.get, None), timeout=PATIENCE)
        try:
            for message in messages:
                outbox.put(message)
                yield next(replies)
        finally:
            outbox.put(None)
        yield from replies

    def close(self):
        self._channel.close()
