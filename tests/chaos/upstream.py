"""Upstream servers that write each arrival into the ledger and then follow its script."""

import asyncio
import contextlib

import http1
from harness.ports import Port
from ledger import Arrival
from plan import Fault

STALL_SECONDS = 0.2
EXTRA_FIELDS = {
    Fault.HINTED: [("retry-after-ms", 15)],
    Fault.DECLINED: [("x-should-retry", "false")],
    Fault.BROKEN_HEADER: [("x-bro\0ken", "a\0b")],
    Fault.HUGE_HEADER: [("x-huge", "h" * 9000)],
}


class Server:
    def __init__(self):
        self.ledger = None
        self.overloaded = False
        self.port = Port()
        self._listener = None
        self._connections = set()

    async def start(self):
        self._listener = await asyncio.start_server(
            self._serve, *self.port.address, reuse_port=True, backlog=1024)

    def stop(self):
        self._listener.close()
        self.drop_connections()

    def drop_connections(self):
        for writer in self._connections:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._connections.add(writer)
        with contextlib.suppress(*http1.CLOSED):
            while not writer.is_closing():
                await self._exchange(reader, writer)
        self._connections.remove(writer)
        writer.close()

    async def _exchange(self, reader, writer):
        message = http1.Message()
        await http1.read_head(reader, message)
        ledger = self.ledger
        entry = ledger.entries.get(int(message.get("x-request-id") or 0))
        if entry is None or message.start[:2] != [entry.request.method, path(entry.request)]:
            ledger.require(False, "only what a client sent arrives", message)
            writer.close()
            return

        request = entry.request
        fault = Fault.HTTP_503 if self.overloaded else request.fault(len(entry.arrivals))
        constant_fields = tuple([field for field in message.fields if field[0] != "x-attempt"])
        attempt = int(message.get("x-attempt") or len(entry.arrivals) + 1)
        arrival = Arrival(attempt, fault, hash(constant_fields))
        entry.arrivals.append(arrival)

        if fault is Fault.EARLY:
            _reply(writer, request, arrival)
        try:
            await http1.read_body(reader, message)
        finally:
            ledger.require(is_exact(message, request.body()), "request bodies are exact", entry)
        if fault is Fault.STALL:
            await asyncio.sleep(STALL_SECONDS)
        if fault is not Fault.EARLY:
            _reply(writer, request, arrival)


def path(request):
    return f"/{request.route.name}/{request.id}"


def is_exact(message, body):
    """A body that broke off must be a prefix; one that looks whole must be whole."""
    return message.body == body if message.complete else body.startswith(message.body)


def _reply(writer, request, arrival):
    if writer.is_closing():
        return
    fault = arrival.fault
    has_body = request.method != "HEAD"
    framing, body = http1.frame(request.reply_body(arrival.attempt), has_body and request.id % 3)
    fields = [("x-reply", f"{request.id}.{arrival.attempt}"), framing, *EXTRA_FIELDS.get(fault, ())]
    head = http1.encode_head(f"HTTP/1.1 {fault.status} Scripted", fields)

    if fault is Fault.CUT_HEADER:
        writer.write(head[:int(len(head) * request.dice)])
    elif fault in (Fault.CUT_BODY, Fault.CUT_ERROR_BODY) and has_body:
        writer.write(head + body[:int(len(body) * request.dice)])
    else:
        writer.write(head + body)
        return
    http1.hang_up(writer, reset=request.id % 2)
