"""A scripted upstream that speaks SCGI."""

from .upstream import Hit, Upstream


class ScgiUpstream(Upstream):
    """Needs the parameters REQUEST_METHOD and REQUEST_URI."""

    def _converse(self, connection, number):
        with connection.makefile("rb") as stream:
            size = b"".join(iter(lambda: stream.read(1).strip(b":"), b""))
            head = stream.read(int(size) + 1)
            words = head.decode().split("\0")
            parameters = dict(zip(words[::2], words[1::2]))
            hit = Hit(parameters["REQUEST_METHOD"], parameters["REQUEST_URI"], "SCGI", parameters,
                      head, number, stream.read(int(parameters["CONTENT_LENGTH"])), complete=True)
            self._record(hit).play(connection, hit)
