"""The docs claim for each runtime just what the suite's scenarios hold it to."""

import importlib
from pathlib import Path

from tests.integrations.suite.runtimes import FEATURES, table
from tests.support import ROOT


def test_the_docs_have_the_suites_table():
    assert table() in (ROOT / "docs/reference/runtimes.md").read_text(encoding="utf-8")


def test_each_feature_has_a_scenario_of_its_own():
    names = [path.stem for path in Path(__file__).parent.glob("test_*.py")]
    modules = [importlib.import_module(f"tests.integrations.suite.{name}") for name in names]
    tested = {getattr(each, "features", None) for m in modules for each in vars(m).values()}
    assert tested >= {(feature,) for feature in FEATURES}
