"""Blips, php-fpm's restart and stalls, each at several rates, against its limits."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from ..gateway import RETRY
from ..outage import Result, Run, play
from ..report import Effort, Table, progress
from ..scenarios import LOW_RATE, SCENARIOS, Scenario

HEADINGS = ["Scenario", "Beside `retry on`", "At most"]


def heading(scenario: Scenario) -> list[str]:
    return [
        scenario.name,
        f"`{scenario.directives}`" if scenario.directives else "",
        ", ".join(limit.form.format(limit.most) for limit in scenario.limits),
    ]


def cell(scenario: Scenario, result: Result) -> str:
    """A miss is in bold."""
    parts = []
    for limit in scenario.limits:
        value = limit.measure(result)
        parts.append((limit.form if value <= limit.most else f"**{limit.form}**").format(value))
    if scenario.outage.after:
        parts.append(f"peak {result.peak_rate():,.0f}/s")
    return ", ".join(parts)


def column(scenarios: Sequence[Scenario], rate: int, effort: Effort) -> list[str]:
    # A trickle needs several runs to say anything, and leaves room to make them side by side.
    seeds, at_once = (effort.pick(8, quick=2), 24) if rate <= LOW_RATE else (1, 1)

    def play_one(scenario: Scenario, seed: int) -> Run:
        if seed == 0:
            progress(f"{rate:,}/s: {scenario.name} {scenario.directives}")
        outage = scenario.outage
        if effort.quick:
            outage = replace(outage, seconds=min(outage.seconds, 6))
        return play(outage, RETRY.with_directives(scenario.directives), rate, seed)

    pool = ThreadPoolExecutor(at_once)
    try:
        runs = [pool.map(play_one, [scenario] * seeds, range(seeds)) for scenario in scenarios]
        return [cell(scenario, Result(list(played))) for scenario, played in zip(scenarios, runs)]
    finally:
        pool.shutdown(cancel_futures=True)


def run(effort: Effort) -> Iterator[Table]:
    scenarios = [s for s in SCENARIOS if effort.wants(f"{s.name} {s.directives}")]
    table = Table("Outages", HEADINGS + [f"{rate:,}/s" for rate in effort.rates])
    columns = [column(scenarios, rate, effort) for rate in effort.rates]
    for scenario, cells in zip(scenarios, zip(*columns)):
        table.add(*heading(scenario), *cells)
    yield table
