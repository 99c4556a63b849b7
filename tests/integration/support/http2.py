"""Cleartext HTTP/2: a client, and a scripted upstream."""

import socket
from collections import defaultdict
from email.message import Message

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes

from .client import Response
from .steps import Reply, pause
from .upstream import Hit, Upstream
from .waiting import PATIENCE


class Session(H2Connection):
    def __init__(self, connection, client_side):
        super().__init__(H2Configuration(client_side, header_encoding="latin-1"))
        self.socket = connection
        self.initiate_connection()
        self.flush()

    def flush(self):
        self.socket.sendall(self.data_to_send())

    def receive(self):
        if not (data := self.socket.recv(65536)):
            raise EOFError("the HTTP/2 connection closed")
        received = self.receive_data(data)
        for event in received:
            if isinstance(event, events.DataReceived):
                self.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        self.flush()
        return received

    def send_all(self, stream, data, on_events):
        """Sends as flow control allows, and passes on the events that come meanwhile."""
        data = memoryview(data)
        while data:
            size = min(self.local_flow_control_window(stream), self.max_outbound_frame_size)
            if size <= 0:
                on_events(self.receive())
                continue
            self.send_data(stream, bytes(data[:size]))
            self.flush()
            data = data[size:]


def _message(pairs):
    headers = Message()
    for name, value in pairs:
        headers[name] = value
    return headers


class Http2Client:
    def __init__(self, address):
        self._session = Session(socket.create_connection(address, PATIENCE), client_side=True)
        self._events = defaultdict(list)

    def send(self, method="GET", uri="/", headers=None, end=True):
        """Opens a stream, and returns its number."""
        stream = self._session.get_next_available_stream_id()
        fields = {":method": method, ":scheme": "http", ":path": uri, ":authority": "gateway.test"}
        self._session.send_headers(stream, (fields | (headers or {})).items(), end_stream=end)
        self._session.flush()
        return stream

    def data(self, stream, data, end=True):
        self._session.send_data(stream, data, end_stream=end)
        self._session.flush()

    def reset(self, stream):
        self._session.reset_stream(stream, ErrorCodes.CANCEL)
        self._session.flush()

    def response(self, stream):
        def seen(kind):
            return [event for event in self._events[stream] if isinstance(event, kind)]

        while not seen(events.StreamEnded):
            assert not seen(events.StreamReset)
            for event in self._session.receive():
                self._events[getattr(event, "stream_id", 0)].append(event)
        headers = _message(seen(events.ResponseReceived)[0].headers)
        body = b"".join(event.data for event in seen(events.DataReceived))
        return Response(int(headers[":status"]), headers, body)

    def close(self):
        self._session.socket.close()


class Http2Upstream(Upstream):
    """A Reply with no body is sent as a single HEADERS frame: gRPC's "trailers only"."""

    def _converse(self, connection, number):
        session = Session(connection, client_side=False)
        unanswered = {}
        while True:
            for event in session.receive():
                if isinstance(event, events.RequestReceived):
                    headers = _message(event.headers)
                    hit = Hit(headers[":method"], headers[":path"], "HTTP/2", headers,
                              repr(event.headers).encode(), number)
                    unanswered[event.stream_id] = hit, self._record(hit)
                if getattr(event, "stream_id", 0) not in unanswered:
                    continue
                hit, step = unanswered[event.stream_id]
                if isinstance(event, events.DataReceived):
                    hit.body += event.data
                hit.complete = isinstance(event, events.StreamEnded)
                if hit.complete or step.after_bytes in range(len(hit.body) + 1):
                    del unanswered[event.stream_id]
                    if isinstance(step, Reply):
                        _send_reply(session, event.stream_id, step)
                    elif not step.play(connection, hit):
                        return


def _send_reply(session, stream, reply):
    pause(reply.delay)
    fields = [(name, str(value)) for name, value in reply.headers.items()]
    session.send_headers(stream, [(":status", str(reply.status)), *fields], not reply.body)
    if reply.body:
        session.send_data(stream, reply.body, end_stream=True)
    session.flush()
