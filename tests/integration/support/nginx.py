"""A real nginx in a directory of its own."""

import contextlib
import json
import re
import signal

from harness.metrics import Metrics
from harness.nginx import NginxProcess, check_configuration
from harness.ports import Port

from . import config
from .client import Client
from .waiting import at_least, eventually

TROUBLE = re.compile(r"\[(alert|emerg)\]|exited with code [1-9]|Sanitizer|runtime error:")


class Nginx:
    """start(), reload() and check() take the arguments of config.render()."""

    def __init__(self, directory):
        self.dir = directory
        self.port, self.http2_port, self.metrics_port = Port(), Port(), Port()
        self.process = None
        self._clients = []
        self._expected = []
        (directory / "temp").mkdir()

    def __str__(self):
        return str(self.port)

    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def configure(self, *args, **kwargs):
        self.write("nginx.conf", config.render(self, *args, **kwargs))

    def check(self, *args, **kwargs):
        """Returns the finished `nginx -t`."""
        self.configure(*args, **kwargs)
        return check_configuration(self.dir)

    def start(self, *args, workers=1, **kwargs):
        self.configure(*args, workers=workers, **kwargs)
        return self.launch(workers)

    def launch(self, workers=1, **popen_options):
        """Starts from whatever nginx.conf holds."""
        self.write("error.log", "")
        self.process = NginxProcess(self.dir, **popen_options)
        self.process.wait_for_workers(workers)
        return self

    def workers(self):
        """The psutil.Process of each worker that takes new connections."""
        return self.process.workers()

    def signal(self, number):
        self.process.signal(number)

    def reload(self, *args, **kwargs):
        """Keeps the configuration if given none. Returns the workers that were replaced."""
        if args or kwargs:
            self.configure(*args, **kwargs)
        return self.process.reload()

    def kill_worker(self, worker):
        """Returns once the master has replaced it."""
        count = len(self.workers())
        self.expect(f"worker process {worker.pid} exited on signal 9")
        worker.kill()
        eventually(lambda: len(set(self.workers()) - {worker}) == count, "a new worker")

    @contextlib.contextmanager
    def paused(self):
        """Stops the workers meanwhile, so that they see several changes as one."""
        workers = self.workers()
        for worker in workers:
            worker.suspend()
        try:
            yield
        finally:
            for worker in workers:
                worker.resume()

    def expect(self, pattern):
        """Lets log lines that match pass at the end of the test."""
        self._expected.append(pattern)

    def stop(self):
        """Quits gracefully, which a leaked request or connection delays or turns into an alert."""
        for client in self._clients:
            client.close()
        if not self.process:
            return
        process, self.process = self.process, None
        exit_code = process.stop(signal.SIGQUIT)
        log = (self.error_log + process.output()).splitlines()
        print(*log[-60:], sep="\n")
        trouble = [line for line in log if TROUBLE.search(line)
                   and not any(re.search(pattern, line) for pattern in self._expected)]
        assert not trouble, "\n".join(trouble)
        assert exit_code == 0, "nginx did not quit by itself, cleanly"

    def close(self):
        with self.port, self.http2_port, self.metrics_port:
            self.stop()

    def connect(self, kind=Client, port=None):
        self._clients.append(kind((port or self.port).address))
        return self._clients[-1]

    def connect_to_each_worker(self):
        """Returns {pid: Client}. Start with listen="reuseport", so that connections spread."""
        clients = {}

        def all_reached():
            client = self.send("GET", "/.pid")
            if clients.setdefault(int(client.response().body), client) is not client:
                client.close()
            return len(clients) == len(self.workers())

        eventually(all_reached, "a connection to each worker")
        return clients

    def send(self, *args, **kwargs):
        """Starts a request as Client.send() does, and returns its Client."""
        return self.connect().send(*args, **kwargs)

    def request(self, *args, **kwargs):
        with contextlib.closing(Client(self.port.address)) as client:
            return client.send(*args, **kwargs).response()

    def get(self, uri="/", headers=None):
        return self.request("GET", uri, headers)

    def statuses(self, count, method="GET", uri="/"):
        """The set of statuses that so many requests, one after the other, get."""
        return {self.request(method, uri).status for _ in range(count)}

    def scrape(self):
        with contextlib.closing(Client(self.metrics_port.address)) as client:
            return client.send().response()

    def metrics(self):
        return Metrics(self.scrape().text)

    def wait_for_waiting(self, count):
        eventually(lambda: self.metrics().waiting() == count, f"{count} waiting requests")

    def descriptors(self):
        return sum(worker.num_fds() for worker in self.workers())

    def read(self, name):
        return (self.dir / name).read_text(errors="replace")

    @property
    def error_log(self):
        return self.read("error.log")

    def json_lines(self, name, count=0):
        """The records of a JSON log, once it has that many."""
        lines = at_least(count, lambda: self.read(name).split("\n")[:-1], f"lines in {name}")
        return [json.loads(line) for line in lines]

    def access_log(self, count=1):
        """Records with config.ACCESS_FIELDS, once that many requests have ended."""
        return self.json_lines("access.log", count)

    def outcomes(self, count=1):
        return [record["retry_outcome"] for record in self.access_log(count)]

    def retry_lines(self, count=0):
        """The fields of the error log's `retry:` lines, once it has that many."""
        return self._events("retry", count)

    def gave_up_lines(self, count=0):
        return self._events("retry gave up", count)

    def changes(self, count=0):
        """The error log's changes of state, with the fields that a JSON log gives them."""
        pattern = re.compile(r" retry (upstream|server) (\w+): (.*)")
        lines = at_least(count, lambda: pattern.findall(self.error_log), "changes of state")
        return [{"event": f"{subject}_{change}"} | dict(re.findall(r"(\w+)=(\S*)", fields))
                for subject, change, fields in lines]

    def _events(self, event, count):
        pattern = re.compile(rf" {event}: (trace_id=.*?)(?: while |, client: |$)", re.M)
        lines = at_least(count, lambda: pattern.findall(self.error_log), f"'{event}' lines")
        return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]
