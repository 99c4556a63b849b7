"""Real servers from Debian. The applications in them relay each request to a scripted upstream."""

import contextlib
import getpass
import os
import signal
import subprocess
import textwrap
from pathlib import Path

from .waiting import PATIENCE, eventually

APPS = Path(__file__).parent / "apps"

FASTCGI = f"""
    fastcgi_param SCRIPT_FILENAME {APPS}/relay.php;
    fastcgi_param REQUEST_METHOD $request_method;
    fastcgi_param REQUEST_URI $request_uri;
    fastcgi_param CONTENT_LENGTH $content_length;"""


class Server:
    """A program that listens on a Port between open() and close()."""

    def __init__(self, at, *command, stop=signal.SIGTERM, **environment):
        self.at = at
        self._command = command
        self._graceful_stop = stop
        self._environment = os.environ | environment
        self._process = None

    def __str__(self):
        return str(self.at)

    def open(self):
        self._process = subprocess.Popen(
            self._command, env=self._environment, start_new_session=True)
        eventually(self.at.accepts, f"{self._command[0]} to listen")

    def restart(self):
        self._process.send_signal(self._graceful_stop)
        self._process.wait(PATIENCE)
        self.open()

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
        process_control_timeout = 1s
        [relay]
        user = {getpass.getuser()}
        listen = {at}
        pm = static
        pm.max_children = 8
        clear_env = no
    """))
    program = max(Path("/usr/sbin").glob("php-fpm*"))
    return Server(at, program, "--nodaemonize", "--allow-to-run-as-root", "--fpm-config", settings,
                  stop=signal.SIGQUIT, RELAY_TO=f"http://{relay_to}")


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
