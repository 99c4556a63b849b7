"""Measures the module beside its peers, on loopback, and prints the tables as Markdown."""

import argparse
import signal
import sys
import time
from collections.abc import Iterable, Iterator

from .places import OUTPUT
from .report import Effort, Table, Targets, progress
from .sections import connections, cpu, holding, instructions, memory, outages, restart, scale, wide
from .versions import describe

SECTIONS = {
    section.__name__.rpartition(".")[2]: section
    for section in (instructions, cpu, connections, memory, holding, scale, wide, outages, restart)
}


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:14}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=f"sections:\n{listing}\n\nTables, profiles and the plot are left in {OUTPUT.name}/.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--quick", action="store_true", help="fewer rounds and shorter outages")
    parser.add_argument(
        "--rate", type=int, action="append", help="for outages; default: 5, 500 and 5000 a second"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="only rows that contain TEXT, in instructions, connections, memory, wide and outages",
    )
    arguments = parser.parse_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section {name}; choose from {', '.join(SECTIONS)}")
    if any(rate < 4 for rate in arguments.rate or []):
        parser.error("--rate must be at least 4, for a request to meet the shortest outage")
    return arguments


def measure(sections: Iterable[str], effort: Effort) -> Iterator[Table]:
    yield describe()
    targets = Targets()
    for name in sections:
        print(f"==> {name}", file=sys.stderr)
        started = time.monotonic()
        for table in SECTIONS[name].run(effort):
            if isinstance(table, Targets):
                targets.rows += table.rows
            else:
                yield table
        progress(f"took {time.monotonic() - started:.0f} s")
    yield targets


def main() -> None:
    arguments = parse_arguments()
    # Leave through the context managers, which stop the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    default_rates = [500] if arguments.quick else [5, 500, 5000]
    effort = Effort(arguments.quick, arguments.rate or default_rates, arguments.only)
    with open(OUTPUT / "results.md", "w") as results:
        for table in measure(arguments.sections or SECTIONS, effort):
            if table.rows:
                for output in (sys.stdout, results):
                    print(table.markdown(), file=output, flush=True)


main()
