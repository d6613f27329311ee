"""The README and the manual hold together, and their examples run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import wait_for

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"(?s)```python\n(.*?)```", (ROOT / page).read_text())


def run_python(project, source):
    (project.folder / "example.py").write_text(source)
    command = [sys.executable, "example.py"]
    return subprocess.run(command, cwd=project.folder, env=project.env(), capture_output=True, text=True)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readmes_example_runs(project):
    shop, producer = examples("README.md")
    (project.folder / "shop.py").write_text(shop)
    pool = project.start(app="shop:app", log_level="debug")
    ran = run_python(project, producer)
    assert (ran.stdout, ran.stderr) == ("sent 'Hi' to ann@example.com\n", "")
    assert wait_for(lambda: pool.records("job succeeded"))[0]["task"] == "shop.send"


@pytest.mark.parametrize("page", ["docs/gates.md", "docs/scheduling.md"])
def test_a_pages_examples_run(project, page):
    ran = run_python(project, "\n".join([*examples(page), "print(len(list(app.jobs())))"]))
    assert (ran.stderr, int(ran.stdout or 0) > 0) == ("", True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
