"""The docs name everything that is public, and their links lead somewhere."""

import re
from urllib.parse import unquote

import pytest

from hub.cli import _COMMANDS
from hub.engine.alerts.rules import KINDS
from hub.node.app import ENDPOINTS
from hub.node.routes import pages
from hub.settings.options import OPTIONS
from hub.settings.tables import TABLES
from hub.wire.events import NATIVE_TYPES
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def missing(wanted, page, form="`{}`"):
    text = read(page)
    return [name for name in wanted if form.format(name) not in text]


def test_every_setting_is_listed_with_its_default_and_no_other_is():
    rows = re.findall(r"^\| `--([a-z-]+)` \| (.*?) ?\|", read("docs/settings.md"), re.MULTILINE)
    listed = {flag.replace("-", "_"): default for flag, default in rows}
    assert set(listed) == {"config", *OPTIONS}
    defaults = {name: f"`{option.default}`" for name, option in OPTIONS.items() if option.default}
    assert {name: listed[name] for name in defaults} == defaults
    assert missing(TABLES, "docs/settings.md", "[{}") == []


def test_every_route_is_listed_with_its_role():
    rows = [row.split(" | ") for row in read("docs/api.md").splitlines() if row.startswith("| `")]
    unlisted = [
        name
        for endpoint in ENDPOINTS
        if endpoint not in pages.routes
        and (name := f"`{endpoint.method} {endpoint.path.replace(':path', '')}`")
        and not any(name in row[0] and endpoint.role in row[1] for row in rows)
    ]
    assert unlisted == []


def test_every_command_is_described():
    text = read("docs/commands.md")
    assert [name for name in _COMMANDS if not re.search(rf"`(livehub )?{name}\b", text)] == []


def test_every_event_type_is_described():
    assert missing(NATIVE_TYPES, "docs/protocol.md") == []


def test_every_kind_of_alert_is_described():
    assert missing(KINDS, "docs/alerts.md") == []


def test_the_readme_leads_to_every_page():
    assert missing([page.name for page in PAGES[1:]], "README.md", "(docs/{}") == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", FENCED.sub("", read(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
