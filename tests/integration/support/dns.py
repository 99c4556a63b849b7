"""The harness's name server."""

from harness.dns import NameServer  # noqa: F401
