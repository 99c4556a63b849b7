"""Draws client successes and upstream load through a restart."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure  # type: ignore[import]

from .outage import PEAK_WINDOW, Result, Run, per_window

WINDOWS = range(-10, 69)
SUCCESS, FAILURE, LOAD, OUTAGE = "#0072b2", "#d55e00", "#333333", "#ececec"


def draw(runs: Mapping[str, Run], target: Path) -> None:
    figure = Figure(figsize=(11, 5.4), layout="constrained")
    clients, upstreams = figure.subplots(2, len(runs), sharex=True, sharey=True)
    seconds = [window * PEAK_WINDOW for window in WINDOWS]
    for (name, run), client, upstream in zip(runs.items(), clients, upstreams):
        lines = [
            (client, "successes", SUCCESS, [r.answered for r in run.requests if r.succeeded]),
            (client, "errors", FAILURE, [r.answered for r in run.requests if not r.succeeded]),
            (upstream, "attempts", LOAD, [arrival.time for arrival in run.arrivals]),
        ]
        for axes, label, colour, times in lines:
            rates = per_window(times, run.began)
            heights = [rates.get(window, 0) for window in WINDOWS]
            axes.step(seconds, heights, where="post", color=colour, label=label)
        for axes in (client, upstream):
            axes.axvspan(0, run.ended - run.began, color=OUTAGE, label="upstream answers 503")
            axes.spines[["top", "right"]].set_visible(False)
        result = Result([run])
        client.set_title(f"{name}\n{result.failed():,} failed, {result.load():.2f}× load")
        upstream.set_xlabel("seconds")
    clients[0].set_ylabel("answers to clients / s")
    upstreams[0].set_ylabel("attempts at the upstream / s")
    clients[0].legend(loc="upper right", framealpha=1)
    figure.savefig(target, dpi=100)
