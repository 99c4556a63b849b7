"""The manual names exactly what the module has, and its links and scripts are whole."""

import re

import pytest

from support.binary import ROOT

REFERENCE = "docs/reference.md"
MONITORING = "docs/monitoring.md"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def found(pattern, path):
    names = set(re.findall(pattern, (ROOT / path).read_text(), re.M))
    assert names, f"nothing in {path} matches {pattern}"
    return names


def defined_in(source):
    return found(r'ngx_string\("(retry\w*)"\)', f"src/nginx/{source}")


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_directive_has_a_heading_and_a_syntax():
    directives = defined_in("config/directives.c")

    assert found(r"^### (retry\w*)$", REFERENCE) == directives
    assert found(r"^    Syntax:  (\w+)", REFERENCE) == directives


def test_each_default_can_be_written_out(nginx, upstream):
    defaults = " ".join(found(r"^    Default: (.+;)$", REFERENCE))

    nginx.start(f"proxy_pass http://{upstream()}; {defaults}")


def test_each_variable_has_a_row():
    assert found(r"^\| `\$(\w+)` \|", REFERENCE) == defined_in("report/variables.c")


def test_each_metric_and_outcome_has_a_row(nginx, upstream):
    nginx.start(f"proxy_pass http://{upstream()}; retry on;")
    scrape = nginx.scrape().text
    outcomes = (ROOT / REFERENCE).read_text().partition("### Outcomes")[2]

    assert found(r"^\| `(gateway_\w+)` \| (\w+) \|", MONITORING) == set(
        re.findall(r"^# TYPE (\w+) (\w+)", scrape, re.M)
    )
    assert set(re.findall(r"^\| `(\w+)` \|", outcomes, re.M)) == set(
        re.findall(r'outcome="(\w+)"', scrape)
    )


def test_each_alert_has_a_row():
    alerts = found(r"- alert: (\w+)", "docker/prometheus/alerts.yml")

    assert found(r"^\| `(Gateway\w+)` \|", MONITORING) == alerts


@pytest.mark.parametrize("script", ["deploy.sh", "deploy-rolling.sh"])
def test_the_guide_shows_the_deploy_scripts_as_they_ship(script):
    commands = re.sub(r"^#.*\n", "", (ROOT / "nginx-conf" / script).read_text(), flags=re.M)

    assert commands.strip() in (ROOT / "docs/guide.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page

        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
