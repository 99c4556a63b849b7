"""Waiting for events, so that nothing depends on how fast the machine is."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE = 20

Value = TypeVar("Value")


def eventually(
    condition: Callable[[], Value], what: str = "the condition", patience: float = PATIENCE
) -> Value:
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return value
