"""The harness's parser of metrics."""

from harness.metrics import Metrics  # noqa: F401
