"""Runs what the command line asks for, and prints the tables as Markdown."""

import signal
import sys
import time
from collections.abc import Iterator, Mapping

from .command_line import parse_arguments
from .places import OUTPUT
from .report import Table, Targets, progress
from .versions import describe


def measure(sections: Mapping[str, Iterator[Table]]) -> Iterator[Table]:
    yield describe()
    targets = Targets()
    for name, tables in sections.items():
        print(f"==> {name}", file=sys.stderr)
        started = time.monotonic()
        for table in tables:
            if isinstance(table, Targets):
                targets.rows += table.rows
            else:
                yield table
        progress(f"took {time.monotonic() - started:.0f} s")
    yield targets


def main() -> None:
    sections = parse_arguments()
    # Leave through the context managers, which stop the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open(OUTPUT / "results.md", "w") as results:
        for table in measure(sections):
            if table.rows:
                for output in (sys.stdout, results):
                    print(table.markdown(), file=output, flush=True)


main()
