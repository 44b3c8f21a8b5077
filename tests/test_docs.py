import re
import runpy

import mpidoctor
from tests import support
from tests.support import ROOT


def test_generated_pages_are_current():
    for path, text in runpy.run_path(str(ROOT / "scripts/generate_docs.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run: make docs"


def test_the_readme_shows_real_output():
    shown = (ROOT / "README.md").read_text().split("$ mpidoctor explain examples/job.log\n")[1]
    real = support.mpidoctor("explain", "examples/job.log", cwd=ROOT).stdout
    for part in shown.split("```")[0].split("  [...]\n"):
        assert part in real


def test_the_public_api_is_documented():
    page = (ROOT / "docs" / "formats.md").read_text()
    assert [name for name in mpidoctor.__all__ if f"`{name}" not in page] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        links = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8"))
        for name, anchor in set(links):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors_of(target), (page.name, name, anchor)
