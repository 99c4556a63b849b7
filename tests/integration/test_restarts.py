"""Real application servers, killed and started again behind "retry on"."""

import pytest

from support import servers
from support.holding import statuses, wait_for_down
from support.steps import HANG


@pytest.mark.parametrize("program", ["gunicorn", "node", "php_fpm"])
def test_only_the_write_that_was_under_way_is_lost(nginx, upstream, port, own, program):
    api = upstream(HANG, HANG, 200)
    if program == "php_fpm":
        app = own(servers.php_fpm(port(), api, nginx.dir))
        location = f"fastcgi_pass {app}; {servers.FASTCGI}"
    else:
        app = own(getattr(servers, program)(port(), api))
        location = f"proxy_pass http://{app};"
    app.open()
    # A busy machine may take longer than the default 5 s to start the program.
    nginx.start(f"{location} retry on; retry_timeout 15s;", connections=512, workers=2,
                listen="reuseport")
    read = nginx.send("GET", "/read")
    api.wait_for_hits(1)
    write = nginx.send("POST", "/write", body=b"under way")
    api.wait_for_hits(2)

    app.close()
    orders = [b"order %02d" % number for number in range(50)]
    clients = [nginx.send("POST", body=order) for order in orders]
    clients += [nginx.send() for _ in range(50)]
    wait_for_down(nginx)
    app.open()

    assert write.response().status == 502
    assert statuses([read, *clients]) == {200}
    assert sorted(hit.body for hit in api.hits if hit.body) == [*orders, b"under way"]
