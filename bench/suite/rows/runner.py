"""Plays rows, as many at once as the machine allows, and makes tables of them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..places import OUTPUT
from ..report import Table, Targets, progress
from . import deploys, stage
from .contenders import STOCK, Contender
from .load import intents
from .record import Record
from .row import Row
from .variation import Variation
from .verdict import Judge, Line

LOGS = OUTPUT / "logs"


@dataclass(frozen=True)
class Options:
    contenders: Sequence[Contender]  # empty: each row's own
    seeds: Sequence[int]
    vary: bool
    jobs: int
    keep_logs: bool


@dataclass(frozen=True)
class Match:
    """One row with one seed."""

    row: Row
    seed: int
    options: Options

    def __str__(self) -> str:
        seed = f", seed {self.seed}" if self.options.vary or len(self.options.seeds) > 1 else ""
        variation = f" ({Variation(self.seed)})" if self.options.vary else ""
        return f"`{self.row.name}`{seed}{variation}"

    def contenders(self) -> list[Contender]:
        """Stock nginx also plays unasked where a goal is set by it."""
        asked = self.options.contenders or self.row.contenders
        if not set(asked) & set(self.row.contenders):
            return []
        needed = [STOCK] if any(goal.beside_stock for goal in self.row.goals) else []
        return [each for each in self.row.contenders if each in (*asked, *needed)]

    def play(self) -> list[Line]:
        scene = Variation(self.seed).of(self.row.scene) if self.options.vary else self.row.scene
        load = intents(scene, self.seed)
        play = deploys.play if scene.deploys else stage.play

        def play_through(contender: Contender) -> Record:
            logs = LOGS / f"{self.row.name}-seed{self.seed}" / contender.key
            return play(scene, contender, load, logs if self.options.keep_logs else None)

        contenders = self.contenders()
        with ThreadPoolExecutor(1 if scene.is_heavy else len(contenders)) as pool:
            records = dict(zip(contenders, pool.map(play_through, contenders)))
        lines = Judge(self.row, records).lines()
        progress("\n    ".join(
            f"{self} {line.contender.key}: {line.figures}  {line.verdict}" for line in lines
        ))
        return lines


def _play_all(matches: Sequence[Match], jobs: int) -> list[list[Line]]:
    light = [n for n, match in enumerate(matches) if not match.row.scene.is_heavy]
    # The longest go first, so that none is left to run alone at the end.
    light.sort(key=lambda n: -matches[n].row.scene.seconds)
    with ThreadPoolExecutor(jobs) as pool:
        played = dict(zip(light, pool.map(lambda n: matches[n].play(), light)))
    return [played.get(n) or match.play() for n, match in enumerate(matches)]


def tabulate(title: str, rows: Sequence[Row], options: Options) -> Iterator[Table]:
    matches = [Match(row, seed, options) for row in rows for seed in options.seeds]
    matches = [match for match in matches if match.contenders()]
    table = Table(title, ["Row", "Gateway", "Figures", "Verdict"])
    targets = Targets()
    faulty = set()
    for match, lines in zip(matches, _play_all(matches, options.jobs)):
        goals = ", ".join(str(goal) for goal in match.row.goals if goal.has_bounds)
        table.add(f"{match}: {match.row.situation}", "*goal*", goals, "")
        for line in lines:
            table.add("", line.contender.name, line.figures, line.verdict)
            if line.faults:
                faulty.add(match.row.name)
    measure = f"{title}: rows missed or worse than stock"
    names = f" ({', '.join(sorted(faulty))})" if faulty else ""
    targets.at_most(measure + names, 0, len(faulty), "{:.0f}")
    yield from (table, targets)
