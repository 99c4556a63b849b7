"""A name server on loopback whose answer can be changed."""

import socket
import threading
from collections.abc import Sequence

from dnslib import QTYPE, RCODE, RR, A, DNSRecord  # type: ignore[import]


class NameServer:
    """Answers every name with `addresses`, or with NXDOMAIN while there are none."""

    def __init__(self, *addresses: str, ttl: int = 0) -> None:
        self.addresses: Sequence[str] = addresses
        self.ttl = ttl
        self.silent = False
        self.queries = 0
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._address = self._socket.getsockname()
        self.directive = "resolver %s:%d ipv6=off;" % self._address
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while (packet := self._socket.recvfrom(512))[0]:
            self.queries += 1
            if self.silent:
                continue
            query, sender = packet
            reply = DNSRecord.parse(query).reply()
            for address in self.addresses:
                reply.add_answer(RR(reply.q.qname, QTYPE.A, rdata=A(address), ttl=self.ttl))
            if not reply.rr:
                reply.header.rcode = RCODE.NXDOMAIN
            self._socket.sendto(reply.pack(), sender)

    def close(self) -> None:
        self._socket.sendto(b"", self._address)
        self._thread.join()
        self._socket.close()
