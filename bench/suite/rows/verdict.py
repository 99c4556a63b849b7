"""Sets the records of one row against its goals, and against each other."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from . import measures
from .contenders import STOCK, Contender
from .record import Record
from .row import Goal, Row, as_many_as_stock

# Beyond this, a figure may be the machine's rather than the gateway's.
TOLERATED_LATENESS = 0.05
SERVES_AS_MANY = as_many_as_stock(measures.served())


@dataclass(frozen=True)
class Line:
    contender: Contender
    figures: str  # a miss is in bold
    faults: list[str]
    remarks: list[str]

    @property
    def verdict(self) -> str:
        return "; ".join([*(f"**{fault}**" for fault in self.faults), *self.remarks])


class Judge:
    def __init__(self, row: Row, records: Mapping[Contender, Record]) -> None:
        self._row = row
        self._records = records

    def lines(self) -> list[Line]:
        return list(map(self._line, self._records))

    def _line(self, contender: Contender) -> Line:
        is_judged = contender in self._row.judged
        figures, missed, unmeasured = [], [], False
        for goal in self._row.goals:
            value = goal.measure.of(self._records[contender])
            text = goal.measure.form.format(value).replace("nan", "–")
            if is_judged and not goal.is_met(value, self._stock(goal)):
                missed.append(goal)
                text = f"**{text}**"
            unmeasured |= goal.has_bounds and math.isnan(value)
            figures.append(text)

        faults = []
        if any(goal.beside_stock for goal in missed) or self._serves_fewer(contender):
            faults.append("worse than stock")
        if any(not goal.beside_stock for goal in missed):
            faults.append("missed")
        remarks = []
        if is_judged and not faults:
            remarks.append("no request to measure" if unmeasured else "met")
        return Line(contender, ", ".join(figures), faults, [*remarks, *self._remarks(contender)])

    def _stock(self, goal: Goal) -> float:
        return goal.measure.of(self._records[STOCK]) if STOCK in self._records else math.nan

    def _serves_fewer(self, contender: Contender) -> bool:
        served = SERVES_AS_MANY.measure.of(self._records[contender])
        is_met = SERVES_AS_MANY.is_met(served, self._stock(SERVES_AS_MANY))
        return bool(contender.module) and not contender.is_yardstick and not is_met

    def _remarks(self, contender: Contender) -> Iterator[str]:
        lost = {each: measures.lost().of(record) for each, record in self._records.items()}
        rivals = [rival for rival in self._row.rivals if rival in lost]
        if rivals and contender in self._row.judged:
            best = min(rivals, key=lost.__getitem__)
            if lost[contender] > lost[best] / 2:
                yield f"loses over half as many as {best.name}"
        lateness = self._records[contender].lateness
        if lateness > TOLERATED_LATENESS:
            yield f"busy machine: load up to {lateness * 1000:,.0f} ms late"
