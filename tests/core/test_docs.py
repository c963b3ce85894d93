"""The manual's examples run, and its links lead somewhere. Pages that need an extra run with the peers' tests."""

import re
import runpy

import pytest

from support.pages import PAGES, ROOT, needs_extras, run_examples


@pytest.mark.parametrize("page", [page for page in PAGES if not needs_extras(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert links and [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "tools/reference.py"))["page"]()  # By path: tools/ is not installed with a wheel.
    assert (ROOT / "docs/reference.md").read_text("utf-8") == page, "run: python -m tools.reference"
