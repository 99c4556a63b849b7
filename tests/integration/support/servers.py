"""Real servers from Debian. The applications in them relay each request to a scripted upstream."""

import contextlib
import getpass
import os
import signal
import subprocess
import textwrap
from pathlib import Path

from .waiting import eventually

APPS = Path(__file__).parent / "apps"


class Server:
    """A program that listens on a Port between open() and close()."""

    def __init__(self, at, *command, **environment):
        self.at = at
        self._command = command
        self._environment = os.environ | environment
        self._process = None

    def __str__(self):
        return str(self.at)

    def open(self):
        self._process = subprocess.Popen(
            self._command, env=self._environment, start_new_session=True)
        eventually(self.at.accepts, f"{self._command[0]} to listen")

    def close(self):
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
            eventually(lambda: not self.at.accepts(), f"{self._command[0]} to stop")


def php_fpm(at, relay_to, directory):
    settings = directory / "php-fpm.conf"
    settings.write_text(textwrap.dedent(f"""\
        [global]
        error_log = {directory}/php-fpm.log
        [relay]
        user = {getpass.getuser()}
        listen = {at}
        pm = static
        pm.max_children = 8
        clear_env = no
    """))
    program = max(Path("/usr/sbin").glob("php-fpm*"))
    return Server(at, program, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", settings,
                  RELAY_TO=f"http://{relay_to}")


def uwsgi(at, relay_to, protocol):
    return Server(at, "uwsgi", "--plugin", "python3", f"--{protocol}-socket", str(at),
                  "--wsgi-file", APPS / "relay.py", RELAY_TO=f"http://{relay_to}")


def gunicorn(at, relay_to):
    """With threads, since its default worker keeps no connection."""
    return Server(at, "gunicorn", "--bind", str(at), "--threads", "8", "--chdir", APPS, "relay",
                  RELAY_TO=f"http://{relay_to}", PYTHONDONTWRITEBYTECODE="1")


def node(at, relay_to):
    return Server(at, "node", APPS / "relay.js", at.host, str(at.number),
                  RELAY_TO=f"http://{relay_to}")


def memcached(at):
    return Server(at, "memcached", "-u", getpass.getuser(), "-l", at.host, "-p", str(at.number))
