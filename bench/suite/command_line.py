"""Measures the module beside its peers, on loopback, and prints the tables as Markdown."""

import argparse
import textwrap
from collections.abc import Iterator
from fnmatch import fnmatchcase

from .places import OUTPUT
from .report import Effort, Table
from .rows import mix, no_harm, restarts, sick_server, slow_tail
from .rows.contenders import CONTENDERS
from .rows.runner import LOGS, Options, tabulate
from .sections import connections, cpu, instructions, memory, outages, restart, scale, trouble, wide

SECTIONS = {
    section.__name__.rpartition(".")[2]: section
    for section in (instructions, cpu, connections, memory, scale, wide, trouble, outages, restart)
}
ROW_SECTIONS = {
    "no-harm": no_harm,
    "restarts": restarts,
    "sick-server": sick_server,
    "slow-tail": slow_tail,
}
TITLES = {
    "no-harm": "No harm",
    "restarts": "Restarts",
    "sick-server": "A sick server",
    "slow-tail": "The slow tail",
}


def _epilog() -> str:
    lines = ["sections:"]
    for name, section in (SECTIONS | ROW_SECTIONS).items():
        lines.append(f"  {name:14}{section.__doc__}")
        if name in ROW_SECTIONS:
            rows = "rows: " + ", ".join(row.name for row in section.ROWS)
            wrapped = textwrap.fill(rows, 80, break_on_hyphens=False)
            lines.append(textwrap.indent(wrapped, " " * 16))
    lines += ["", "settings of a mix, as in `bench/run mix rate=200 outage=refused`:"]
    lines += [mix.describe_settings(), ""]
    return "\n".join([*lines, f"Tables, profiles and the plot are left in {OUTPUT.name}/."])


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        epilog=_epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME",
        help="a section, a row, a pattern for rows, or `mix` and settings; default: all sections")
    add("--quick", action="store_true", help="fewer rounds and shorter outages; rows don't change")
    add("--rate", type=int, action="append", help="for outages; default: 5, 500 and 5000 a second")
    add("--only", default="", metavar="TEXT",
        help="only lines that contain TEXT, in instructions, connections, memory, wide and outages;"
        " in scale, `upstreams` or `reports`")

    add = parser.add_argument_group("for rows and a mix").add_argument
    add("-c", "--contender", action="append", choices=CONTENDERS, default=[],
        help="only this one, and stock where it sets the goal; may be repeated")
    add("-j", "--jobs", type=int, default=1, help="light rows to play at once")
    add("--skip-heavy", action="store_true", help="leave out rows that need the whole machine")
    add("--seed", type=int, action="append", help="default: 1; may be repeated")
    add("--vary", action="store_true", help="let the seed change rates and times, by up to 25%%")
    add("--keep-logs", action="store_true",
        help=f"leave each gateway's configuration and logs in {OUTPUT.name}/{LOGS.name}/")
    return parser


def _choose(arguments: argparse.Namespace) -> dict[str, Iterator[Table]]:
    if any(rate < 4 for rate in arguments.rate or []):
        raise ValueError("--rate must be at least 4, for a request to meet the shortest outage")
    if arguments.jobs < 1:
        raise ValueError("--jobs must be at least 1")
    default_rates = [500] if arguments.quick else [5, 500, 5000]
    effort = Effort(arguments.quick, arguments.rate or default_rates, arguments.only)
    contenders = [CONTENDERS[key] for key in arguments.contender]
    seeds = list(dict.fromkeys(arguments.seed or [1]))
    options = Options(contenders, seeds, arguments.vary, arguments.jobs, arguments.keep_logs)

    names = arguments.names or [*SECTIONS, *ROW_SECTIONS]
    if names[0] == "mix":
        return {"mix": tabulate("A mix", [mix.parse(names[1:])], options)}

    chosen = {name: SECTIONS[name].run(effort) for name in names if name in SECTIONS}
    known = {*SECTIONS, *ROW_SECTIONS}
    for section, module in ROW_SECTIONS.items():
        rows = []
        for row in module.ROWS:
            patterns = [name for name in names if name == section or fnmatchcase(row.name, name)]
            known.update(patterns)
            if patterns and not (arguments.skip_heavy and row.scene.is_heavy):
                rows.append(row)
        if rows:
            chosen[section] = tabulate(TITLES[section], rows, options)
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"no section or row {unknown[0]}; --help lists them")
    return chosen


def parse_arguments() -> dict[str, Iterator[Table]]:
    """The sections to run, by name. Each measures as its tables are asked for."""
    parser = _parser()
    try:
        return _choose(parser.parse_intermixed_args())
    except ValueError as error:
        parser.error(str(error))
