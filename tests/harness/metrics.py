"""A scrape of retry_metrics."""

import re
from typing import NamedTuple

LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
SAMPLE = re.compile(r"(\w+)(\{.*\})? (\S+)")


class Sample(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float

    @classmethod
    def parse(cls, line: str) -> "Sample":
        match = SAMPLE.fullmatch(line)
        assert match, f"not a sample: {line}"
        return cls(match[1], dict(LABEL.findall(match[2] or "")), float(match[3]))

    def __str__(self) -> str:
        labels = ",".join(f'{name}="{value}"' for name, value in self.labels.items())
        return f"{self.name}{{{labels}}} {self.value:.15g}"


class Metrics:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = [Sample.parse(line) for line in text.split("\n") if line and line[0] != "#"]

    def total(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels; there must be one."""
        values = [value for each, has, value in self.samples
                  if each == name and labels.items() <= has.items()]
        assert values, f"no {name} with {labels} in:\n{self.text}"
        return sum(values)

    def retries(self, **labels: str) -> float:
        return self.total("gateway_retries_total", **labels)

    def requests(self, **labels: str) -> float:
        return self.total("gateway_retry_requests_total", **labels)

    def waiting(self, **labels: str) -> float:
        return self.total("gateway_retry_waiting", **labels)

    def down(self, **labels: str) -> float:
        return self.total("gateway_retry_upstream_down", **labels)

    @property
    def upstreams(self) -> set[str]:
        return {sample.labels["upstream"] for sample in self.samples}
