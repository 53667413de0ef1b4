"""The docs name everything that is public, and what they name exists."""

import re
from pkgutil import resolve_name
from urllib.parse import unquote

import pytest

from hub.cli import _COMMANDS
from hub.engine.alerts.rules import KINDS
from hub.node.app import API
from hub.settings.options import OPTIONS
from hub.settings.tables import TABLES
from hub.wire.events import NATIVE_TYPES
from tests.support import ROOT

DOCS = sorted(path.relative_to(ROOT).as_posix() for path in (ROOT / "docs").rglob("*.md"))
PAGES = ["README.md", "CHANGELOG.md", *DOCS]
SOURCE_FOLDERS = "hub|static|templates|tests|scripts|examples|benchmarks|requirements|packaging"
FENCED = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def missing(wanted, page, form="`{}`"):
    text = read(page)
    return [name for name in wanted if form.format(name) not in text]


def test_every_setting_is_listed_with_its_default_and_no_other_is():
    options = read("docs/reference/settings.md").split("## Options")[1].split("## The file")[0]
    flags = re.findall(r"`--([a-z-]+) ?([^`]*)`", options)
    listed = {flag.replace("-", "_"): default for flag, default in flags}
    assert set(listed) == {"config", *OPTIONS}
    defaults = {name: str(option.default) for name, option in OPTIONS.items() if option.default}
    assert {name: listed[name] for name in defaults} == defaults
    assert missing(TABLES, "docs/reference/settings.md", "[{}") == []


def test_every_route_is_listed_with_its_role():
    rows = [
        row.split(" | ")
        for row in read("docs/reference/api.md").splitlines()
        if row.startswith("| `")
    ]
    unlisted = [
        name
        for endpoint in API
        if (name := f"`{endpoint.method} {endpoint.path.replace(':path', '')}`")
        and not any(name in row[0] and endpoint.role in row[1] for row in rows)
    ]
    assert unlisted == []


def test_every_command_is_described():
    text = read("docs/reference/commands.md")
    assert [name for name in _COMMANDS if not re.search(rf"`(livehub )?{name}\b", text)] == []


def test_every_event_type_is_described():
    assert missing(NATIVE_TYPES, "docs/reference/protocol.md") == []


def test_every_kind_of_alert_is_described():
    assert missing(KINDS, "docs/reference/rules.md") == []


def test_the_readme_leads_to_every_page():
    assert missing(DOCS, "README.md", "({}") == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)", FENCED.sub("", read(page))):
        path, _, anchor = unquote(link).partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("page", PAGES)
def test_source_paths_exist(page):
    paths = re.findall(rf"[`\s]((?:{SOURCE_FOLDERS})/[\w./-]*)", read(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_what_examples_import_exists(page):
    # The frameworks take many seconds to import, and their own tests use these names.
    imports = r"from ((?:hub|tests)\.(?!integrations)[\w.]+) import ([\w, ]+)"
    for module, names in re.findall(imports, read(page)):
        for name in names.split(","):
            resolve_name(f"{module}.{name.strip()}")


@pytest.mark.parametrize(
    "guarantee",
    [
        "What was approved is what runs",
        "A guarded call never runs without a yes",
        "The hub never offers what it cannot deliver",
        "A run is under control for as long as it works",
        "is recognised however it is split",
        "Deleted means gone",
        "Other accounts on the machine get nothing",
    ],
)
def test_each_guarantee_is_stated_once(guarantee):
    text = " ".join(word for page in PAGES for word in read(page).split())
    assert text.count(guarantee) == 1
