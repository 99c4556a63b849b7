"""An HTTP/2 server says that it has not processed a request, so any method may be sent again."""

import pytest

from support.channels import Broken, each_protocol, speaking
from support.config import PARKED, QUICK
from support.transfers import Http1Transfer, each_client
from support.upstream import group
from support.waiting import lasted

pytestmark = each_protocol(["grpc", "http/2"])
each_refusal = pytest.mark.parametrize("how", ["refuse", "goaway"])

BODY = bytes(range(256)) * 100


@pytest.fixture
def start(nginx, upstream, tls, protocol):
    def with_script(settings, *script):
        api = upstream(*script, **speaking(protocol, tls))
        nginx.start(protocol.to("api", settings), http=group(api, extra="keepalive 4;"), http2=True)
        return api
    return with_script


@each_client
@each_refusal
@pytest.mark.parametrize("earlier", [0, 1], ids=["new connection", "pooled"])
def test_an_unconfirmed_write_is_sent_again_at_once(nginx, start, client, how, earlier):
    api = start(PARKED, *[200] * earlier, Broken(sent=None, how=how), 200)
    for _ in range(earlier + 1):
        call = client(nginx, "POST", upload=len(BODY))
        call.write(BODY, end=True)
        assert call.read().body == b"upstream 200"

    assert [hit.body == BODY for hit in api.hits] == [True] * (earlier + 2)
    assert nginx.outcomes(earlier + 1)[-1] == "recovered"
    assert [line["reason"] for line in nginx.retry_lines(1)] == ["error"]


@each_refusal
def test_later_refusals_back_off_and_end_in_the_503(nginx, start, how):
    api = start("retry on; retry_backoff base=20ms max=20ms jitter=none;",
                Broken(sent=None, how=how))
    assert nginx.request("POST", body=b"order").problem()["last_failure"] == "error"
    assert len(api.hits) == 4
    assert lasted(api.gaps[1], 0.02) and lasted(api.gaps[2], 0.02)


@pytest.mark.parametrize("how", ["reset stream", "goaway after it", "close"])
def test_a_write_that_may_have_been_processed_is_not_repeated(nginx, start, how):
    api = start(QUICK, 200, Broken(sent=None, how=how), 200)
    assert [nginx.request("POST", body=b"order").status for _ in range(2)] == [200, 502]
    assert len(api.hits) == 2


@each_refusal
def test_nor_is_one_that_is_refused_after_its_reply_began(nginx, start, how):
    api = start(QUICK, Broken(how=how), 200)
    got = Http1Transfer(nginx, "POST", upload=0).read()
    assert got.status == 502 or not got.whole
    assert len(api.hits) == 1


def test_a_refusal_does_not_excuse_the_next_attempt(nginx, start):
    api = start(QUICK, Broken(sent=None, how="refuse"), Broken(sent=None), 200)
    assert (nginx.request("POST", body=b"order").status, len(api.hits)) == (502, 2)


def test_it_needs_error_in_retry_when(nginx, start):
    api = start(f"{QUICK} retry_when timeout;", Broken(sent=None, how="refuse"), 200)
    assert (nginx.request("POST", body=b"order").status, len(api.hits)) == (502, 1)
