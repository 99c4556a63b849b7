"""HTTP/1.1 framing for both ends. No library writes half a message, or tells how much arrived."""

import asyncio
import contextlib
import socket
import ssl
import struct
from dataclasses import dataclass, field

CLOSED = (asyncio.IncompleteReadError, ConnectionError, ssl.SSLError)


@dataclass(slots=True)
class Message:
    start: list = field(default_factory=list)
    fields: list = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    complete: bool = False

    def get(self, name):
        """Repeated fields are joined, so that one left over from another reply shows."""
        return ",".join([value for key, value in self.fields if key == name])

    def has_body(self, body):
        """A body that broke off must be a prefix; one that looks whole must be whole."""
        return self.body == body if self.complete else body.startswith(self.body)


def encode_head(start, fields):
    lines = "".join([f"{name}: {value}\r\n" for name, value in fields])
    return f"{start}\r\n{lines}\r\n".encode()


def frame(body, chunked):
    """Returns the header field that announces the body, and the body as it is sent."""
    if not chunked:
        return ("content-length", len(body)), body
    pieces = [piece for piece in (body[:len(body) // 2], body[len(body) // 2:]) if piece]
    chunks = [b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces + [b""]]
    return ("transfer-encoding", "chunked"), b"".join(chunks)


async def read_head(reader, message):
    start, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].decode("latin-1").split("\r\n")
    message.start = start.split(" ")
    for line in lines:
        name, _, value = line.partition(": ")
        message.fields.append((name.lower(), value))


async def read_body(reader, message):
    if message.get("transfer-encoding") == "chunked":
        while size := int(await reader.readuntil(b"\r\n"), 16):
            await _read_into(reader, message.body, size)
            await reader.readexactly(2)
        await reader.readexactly(2)
    else:
        await _read_into(reader, message.body, int(message.get("content-length") or 0))
    message.complete = True


async def _read_into(reader, body, size):
    try:
        body += await reader.readexactly(size)
    except asyncio.IncompleteReadError as error:
        body += error.partial
        raise


def write(writer, data):
    if not writer.is_closing():
        writer.write(data)


def hang_up(writer, reset):
    if reset and not writer.is_closing():
        no_linger = struct.pack("ii", 1, 0)
        with contextlib.suppress(OSError, AttributeError):  # under TLS it may be gone already
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, no_linger)
    writer.close()
