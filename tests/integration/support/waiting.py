"""Waiting for events, so that no test depends on how fast the machine is."""

from harness.waiting import PATIENCE, eventually  # noqa: F401

# nginx counts whole milliseconds on a clock that it reads once per turn of its event loop.
CLOCK_SLACK = 0.005


def at_least(count, read, what):
    """Returns the list that read() gives, once it has that many items."""
    eventually(lambda: len(read()) >= count, f"{count} {what}")
    return read()


def lasted(seconds, least):
    return seconds >= least - CLOCK_SLACK


def wait_for_exit(processes):
    eventually(lambda: not any(each.is_running() for each in processes), "the workers to exit")
