"""The manual's samples run, its links lead somewhere, and it names every public thing."""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import hotpool

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PUBLIC = {name: getattr(hotpool, name) for name in hotpool.__all__}


def label(page):
    return page.relative_to(ROOT).as_posix()


def samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


# The recipes need servers and more libraries, so databases/test_recipes.py runs them.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page) and page.name != "recipes.md"], ids=label
)
def test_samples_run(page, tmp_path):
    script = tmp_path / "samples.py"
    script.write_text("\n".join(samples(page)), "utf-8")
    run = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    absent = re.search(r"No module named '(asyncpg|psycopg)'", run.stderr)
    if absent and not os.environ.get("HOTPOOL_REQUIRE_SERVERS"):
        pytest.skip(f"the rest of the page needs {absent[1]}")
    assert run.returncode == 0, run.stderr


@pytest.mark.once
@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=label)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = map(label, (ROOT / "docs").glob("*.md"))
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_every_public_name_is_in_the_reference():
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    assert set(PUBLIC) - set(re.findall(r"^::: hotpool\.(\w+)$", text, re.MULTILINE)) == set()


def test_the_options_page_has_a_row_for_every_option():
    text = (ROOT / "docs" / "options.md").read_text("utf-8")
    rows = set(re.findall(r"^\| `([a-z_]+)` \|", text, re.MULTILINE))
    assert rows == {field.name for field in dataclasses.fields(hotpool.PoolConfig)}


def public_members():
    for name, thing in PUBLIC.items():
        yield name, thing
        for base in getattr(thing, "__mro__", ()):
            if base.__module__.startswith("hotpool"):
                for member, value in vars(base).items():
                    if not member.startswith("_") and inspect.isroutine(value):
                        yield member, getattr(thing, member)


def test_every_public_name_has_a_docstring():
    assert [name for name, thing in public_members() if not inspect.getdoc(thing)] == []


def test_every_public_name_is_in_the_manual():
    words = set(re.findall(r"\w+", " ".join(page.read_text("utf-8") for page in PAGES)))
    assert {name for name, _ in public_members()} - words == set()
