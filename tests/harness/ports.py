"""Loopback ports that nothing else can take."""

import ctypes
import socket
import struct

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27
BPF_RETURN = 6


class Port:
    """Refuses connections until a server that sets SO_REUSEADDR listens on it.

    A socket that is bound but not listening keeps the kernel from handing out the port again.
    """

    def __init__(self, host: str = "127.0.0.1", number: int = 0) -> None:
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((host, number))
        self.host = host
        self.number: int = self._reservation.getsockname()[1]
        self.address = self.host, self.number

    def __str__(self) -> str:
        return f"{self.host}:{self.number}"

    def accepts(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0

    def close(self) -> None:
        self._reservation.close()

    def __enter__(self) -> "Port":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def drop_packets(sock: socket.socket, drop: bool = True) -> None:
    """Makes the kernel discard what comes to this one socket, or stop doing so."""
    if not drop:
        sock.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
        return
    keep_nothing = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RETURN, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(keep_nothing))
    sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
