"""The gateways that play a row. Their configurations are in bench/peers/rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Contender:
    key: str  # on the command line
    name: str
    template: str = "nginx.conf"
    module: str = ""  # the module's directives; without any, it isn't loaded
    tuned: bool = False  # stock nginx, set up to get around a sick server
    announces: bool = False  # restarts, with a deploy script


STOCK = Contender("stock", "stock nginx")
RETRY = Contender("retry", "`retry on`", module="retry on;")
HOLD = Contender("hold", "`retry_hold on`", module="retry on; retry_hold on;")
TUNED = Contender("tuned", "nginx, `http_503`", tuned=True)
HAPROXY = Contender("haproxy", "HAProxy", "haproxy.cfg")
CADDY = Contender("caddy", "Caddy", "Caddyfile")
ANNOUNCED = Contender("announced", "`retry_control`", module="retry on;", announces=True)

CONTENDERS = {each.key: each for each in (STOCK, RETRY, HOLD, TUNED, HAPROXY, CADDY, ANNOUNCED)}
