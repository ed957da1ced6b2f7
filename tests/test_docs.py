"""The manual's examples run as they are written."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pydantic
import pytest
import yaml
from networks import ROOT

import locmds
from locmds.simulation.scenario import Scenario

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch, cli):
    cli("examples scenarios")
    for code in blocks(page, "python"):
        exec(code, {})
    for text in blocks(page, "yaml"):
        assert not locmds.run(yaml.safe_load(text) | {"trials": 2}).summary["failed"].any()
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for script in blocks(page, "sh") if page.stem in ("study", "locate", "embedded") else ():
        if "\ncc " not in script or shutil.which("cc"):
            subprocess.run(["sh", "-ec", script], check=True)
    for target in re.findall(r"\]\(([\w/.]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.skipif(
    tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 12),
    reason="it words the schema otherwise",
)
def test_the_shipped_schema_is_current():
    """To renew it, write `Scenario.model_json_schema()` to the file as JSON."""
    assert json.loads((ROOT / "scenarios/schema.json").read_text()) == Scenario.model_json_schema()


def test_help_imports_no_numerical_library():
    code = "import sys, locmds.cli.main; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
