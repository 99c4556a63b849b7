"""An operator at the unix socket of retry_control."""

from .waiting import eventually


class Control:
    def __init__(self, nginx):
        self._nginx = nginx
        self.address = nginx.dir / "control.sock"

    def start(self, *args, **options):
        return self._nginx.start(*args, **self._with_socket(**options))

    def reload(self, *args, **options):
        return self._nginx.reload(*args, **self._with_socket(**options))

    def _with_socket(self, http="", control="location / { retry_control; }", **options):
        server = f"server {{ listen unix:{self.address}; access_log off; {control} }}"
        return options | {"http": f"{http}\n{server}"}

    def send(self, method, uri, **options):
        return self._nginx.connect(port=self).send(method, uri, **options)

    def request(self, method, uri, **options):
        client = self.send(method, uri, **options)
        response = client.response()
        client.close()
        return response

    def pause(self, arguments="", upstream="api"):
        return self.request("POST", f"/pause?upstream={upstream}&{arguments}")

    def resume(self, arguments="", upstream="api"):
        return self.request("POST", f"/resume?upstream={upstream}&{arguments}")

    def begin_pause(self, arguments="", server=None):
        """Returns the Client that waits for the answer, once the pause is on."""
        arguments += f"&server={server}" if server else ""
        client = self.send("POST", f"/pause?upstream=api&wait=1m&{arguments}")
        eventually(lambda: self.status(server=server)["state"] == "paused", "the pause")
        return client

    def upstreams(self):
        return {each["name"]: each for each in self.request("GET", "/").json()["upstreams"]}

    def status(self, upstream="api", server=None):
        """The entry of an upstream, or of one of its servers."""
        entry = self.upstreams()[upstream]
        if server is None:
            return entry
        return next(each for each in entry["servers"] if each["address"] == str(server))
