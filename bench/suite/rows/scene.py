"""What a row plays: upstreams, traffic and configuration. Times count from the first request."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..upstream import Script, State

Timeline = Mapping[float, State]


@dataclass(frozen=True)
class Server:
    timeline: Timeline = field(default_factory=dict)  # it starts up
    script: Script = Script()
    backup: bool = False


@dataclass(frozen=True)
class Name:
    """Puts a group behind `resolver` and a variable. Its servers share a port."""

    ttl: int
    # From each time on, the index of the server that the name leads to; None is NXDOMAIN.
    timeline: Mapping[float, int | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Group:
    """An upstream, which the gateway serves under /<its key in the scene>/."""

    servers: tuple[Server, ...] = (Server(),)
    location: str = ""  # directives beside proxy_pass
    upstream: str = ""  # directives before the servers
    name: Name | None = None
    reload_at: float | None = None  # it has the first server until then, and the others after


@dataclass(frozen=True)
class Traffic:
    rate: float
    path: str = "/app/"  # "{n}" gives each request a path of its own
    good: bool = True  # only good requests are measured
    milliseconds: float = 5  # of the application's time
    spread: float = 0  # of that time from request to request: the sigma of its logarithm
    status: int = 0  # 503 or 504, for a URL that always fails
    posts: float = 0.3
    body_bytes: int = 100  # of a POST
    start: float = 0
    stop: float = math.inf
    even: bool = False  # evenly spaced, instead of at random
    burst: int = 1  # requests that arrive together
    clients: int = 0  # addresses, in different networks, that the requests come from


@dataclass(frozen=True)
class Deploys:
    """Graceful restarts of a real application, evenly spread over the scene."""

    program: str  # php-fpm or gunicorn
    script: str  # in nginx-conf/, for a contender that announces them
    servers: int
    restarts: int


@dataclass(frozen=True)
class Scene:
    seconds: float
    groups: Mapping[str, Group]
    traffic: tuple[Traffic, ...]
    server: str = ""  # directives for every nginx
    module: str = ""  # directives for the module only
    read_timeout: float = 60
    workers: int = 1
    connections: int = 768  # Debian's worker_connections
    descriptors: int | None = None
    keep_alive: bool = False  # from clients, and from nginx to an `upstream` block
    patience: float = 8  # a request with no answer this long after the last was due has hung
    deploys: Deploys | None = None  # in place of groups

    @property
    def rate(self) -> float:
        return sum(traffic.rate for traffic in self.traffic)

    @property
    def is_heavy(self) -> bool:
        """Whether it needs the machine to itself."""
        servers = sum(len(group.servers) for group in self.groups.values())
        return self.rate > 1000 or servers > 50 or self.deploys is not None


def outage(state: State, start: float, seconds: float = math.inf) -> Timeline:
    return {start: state} | ({start + seconds: State.UP} if seconds < math.inf else {})


def app(*servers: Server, location: str = "", upstream: str = "") -> dict[str, Group]:
    """The group that traffic goes to unless it names another."""
    return {"app": Group(servers or (Server(),), location, upstream)}
