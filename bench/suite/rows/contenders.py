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
    is_yardstick: bool = False  # a setting of the module that is shown, and promises nothing


STOCK = Contender("stock", "stock nginx")
RETRY = Contender("retry", "`retry on`", module="retry on;")
HOLD = Contender("hold", "`retry_hold on`", module="retry on; retry_hold on;")
HEDGE = Contender("hedge", "`retry_hedge on`", module="retry on; retry_hedge on;")
TRY_TIMEOUT = Contender(
    "try-timeout",
    "`retry_try_timeout 50ms`",
    module="retry on; retry_try_timeout 50ms;",
    is_yardstick=True,
)
TUNED = Contender("tuned", "nginx, `http_503`", tuned=True)
TUNED_RETRY = Contender("both", "the same, `retry on`", module="retry on;", tuned=True)
HAPROXY = Contender("haproxy", "HAProxy", "haproxy.cfg")
CADDY = Contender("caddy", "Caddy", "Caddyfile")
ANNOUNCED = Contender("announced", "`retry_control`", module="retry on;", announces=True)

CONTENDERS = {
    each.key: each
    for each in (
        STOCK, RETRY, HOLD, HEDGE, TRY_TIMEOUT, TUNED, TUNED_RETRY, HAPROXY, CADDY, ANNOUNCED
    )
}
