"""The page in a real browser."""

import os
import subprocess

import msgspec

from mpidoctor.record import store
from tests import support
from tests.facilities import needs
from tests.support import ROOT

QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""


def copy_to_many_nodes(source, folder, count):
    (folder / "watch").mkdir(parents=True)
    store.save_manifest(folder, store.load_manifest(source))
    (journal,) = source.glob("watch/*")
    name = msgspec.json.encode(store.load_record(source).watches[0].name)
    for number in range(count):
        rows = journal.read_bytes().replace(name, b'"cn%04d"' % number)
        (folder / "watch" / f"{number}.jsonl").write_bytes(rows)


def test_a_thousand_nodes_make_a_page_that_a_browser_shows(tmp_path):
    copy_to_many_nodes(ROOT / "tests/records/1-run-open-files-limit", tmp_path / "record", 1000)
    page = tmp_path / "report.html"
    support.mpidoctor("report", tmp_path / "record", "--html", page, "--no-redact")
    options = [*QUIET.split(), f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [needs.program("chromium", "chromium"), *options, page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert shown.index("<h1>Too many open files") < shown.index("<svg")
    assert all(part in shown for part in ('class="death"', 'class="limit"', "cn[0000-0999]"))
    assert (shown.count("<i "), page.stat().st_size < 200_000) == (1000, True)
    assert "http" not in shown.replace("http-equiv", "")
