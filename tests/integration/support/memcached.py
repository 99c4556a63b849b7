"""A scripted upstream that speaks memcached's text protocol."""

from .steps import CLOSE, Step
from .upstream import Hit, Upstream


class Answer(Step):
    def __init__(self, *lines):
        self.lines = lines

    def play(self, connection, hit):
        connection.sendall(b"".join(line + b"\r\n" for line in self.lines))
        return True


class MemcachedUpstream(Upstream):
    """A step is an Answer or a Close. A Hit has the command as its method, the key as its URI."""

    def script(self, *steps):
        super().script(*steps or [CLOSE])

    def _converse(self, connection, number):
        with connection.makefile("rb") as stream:
            while line := stream.readline():
                command, key, *arguments = line.decode().split()
                hit = Hit(command, key, "memcached", None, line, number)
                if command == "set":
                    hit.body += stream.read(int(arguments[2]) + 2)[:-2]
                if not self._record(hit).play(connection, hit):
                    return
