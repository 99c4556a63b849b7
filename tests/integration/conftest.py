import contextlib
import ssl
import subprocess

import pytest

pytest.register_assert_rewrite("harness", "support")

from harness.ports import Port  # noqa: E402
from support.control import Control  # noqa: E402
from support.hedging import Track  # noqa: E402
from support.holding import trip  # noqa: E402
from support.nginx import Nginx  # noqa: E402
from support.upstream import Upstream  # noqa: E402


@pytest.fixture
def own():
    """Closes the given thing at the end of the test, after every nginx has stopped."""
    with contextlib.ExitStack() as stack:
        yield lambda thing: stack.enter_context(contextlib.closing(thing))


@pytest.fixture
def port(own):
    return lambda *address: own(Port(*address))


@pytest.fixture
def upstream(own, port):
    """Makes an Upstream from a script. A closed one refuses connections until open()."""
    def make(*script, closed=False, at=None, kind=Upstream, **options):
        server = own(kind(script, at or port(), **options))
        if not closed:
            server.open()
        return server
    return make


@pytest.fixture
def make_nginx(own, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(
            contextlib.closing(Nginx(tmp_path_factory.mktemp("nginx"))))


@pytest.fixture
def nginx(make_nginx):
    """Not started yet. Fails the test on an alert, a crash, a sanitizer report or a leak."""
    return make_nginx()


@pytest.fixture
def control(nginx):
    """Its start() and reload() are nginx's, with retry_control on a unix socket."""
    return Control(nginx)


@pytest.fixture
def down(nginx, upstream):
    """Starts nginx with holding.hold(ON) settings, and returns its upstream after trip()."""
    def start(settings, **options):
        api = upstream()
        nginx.start(f"proxy_pass http://{api}; {settings}", **options)
        trip(nginx, api)
        return api
    return start


@pytest.fixture
def track(nginx, upstream):
    """Not started yet. The test plays each attempt of a hedged request."""
    return Track(nginx, upstream)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for localhost, and its key."""
    path = tmp_path_factory.mktemp("tls") / "localhost.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=localhost",
                    "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


@pytest.fixture(scope="session")
def tls(certificate):
    """For upstream(tls=tls)."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context
