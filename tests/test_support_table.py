"""docs/support.md has a row for each cause, and calls live only what a marked test in CI shows."""

import re
import subprocess
import sys

from mpidoctor.knowledge.loader import load_knowledge
from tests.support import ROOT

PAGE = (ROOT / "docs" / "support.md").read_text()
# The cause, how it is tested, and the file that does it.
ROWS = re.findall(r"^\| `([\w-]+)` \| ([^|]+) \| [^|]+ \| `([\w/]+\.py)` \|$", PAGE, re.MULTILINE)
WAYS = {"Live", "Stand-in", "Made-up record", "Saved output"}


def reproduced_in_ci():
    """The pairs of a cause and a file below tests/ that have the marker and are not `long`."""
    files = [x for x in ROOT.glob("tests/*/test_*.py") if "mark.reproduces" in x.read_text()]
    options = ["--collect-only", "-q", "-m", "not long", "--list-reproduced"]
    command = [sys.executable, "-m", "pytest", *options, *files]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return set(re.findall(r"^(\S+) is reproduced in tests/(\S+)$", done.stdout, re.MULTILINE))


def test_every_cause_has_one_row():
    assert sorted(cause for cause, _, _ in ROWS) == sorted(load_knowledge().causes)
    assert {way for _, way, _ in ROWS} <= WAYS
    assert [file for _, _, file in ROWS if not (ROOT / "tests" / file).exists()] == []


def test_the_live_rows_are_those_of_the_marked_tests():
    marked = reproduced_in_ci()
    live = {(cause, file) for cause, way, file in ROWS if way == "Live"}
    assert live - marked == set()
    assert {cause for cause, _ in marked} == {cause for cause, _ in live}
    assert f"{len(live)} of the {len(ROWS)} causes" in PAGE
