"""The page in a real browser."""

import os
import re
import subprocess
from collections import Counter
from html.parser import HTMLParser

import pytest

from mpidoctor.report.page.charts import Clock, Track, chart_of
from tests import support
from tests.facilities import needs
from tests.report.writing import RECORDS, copy_to_many_nodes
from tests.run import sized

QUIET = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""


def shown_in_browser(folder, *evidence):
    page = folder / "report.html"
    support.mpidoctor("report", *evidence, "--html", page, "--no-redact")
    options = [*QUIET.split(), f"--user-data-dir={folder}/profile", "--dump-dom"]
    options += ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [needs.program("chromium", "chromium"), *options, page.as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    elements = Elements()
    elements.feed(shown)
    assert not {"script", "img", "link", "iframe"} & elements.counts.keys()
    assert all(link[0] == "#" and f'id="{link[1:]}"' in shown for link in elements.links)
    return shown, elements.counts


class Elements(HTMLParser):
    def __init__(self):
        super().__init__()
        self.counts, self.links = Counter(), []

    def handle_starttag(self, tag, attrs):
        self.counts[tag] += 1
        self.links += [value for name, value in attrs if name in ("href", "src")]


def test_a_thousand_nodes_make_a_page_that_a_browser_shows(tmp_path):
    copy_to_many_nodes(RECORDS / "1-run-open-files-limit", tmp_path / "record", 1000)
    shown, counts = shown_in_browser(tmp_path, tmp_path / "record")
    assert shown.index("<h1>Too many open files") < shown.index("<svg")
    assert all(f'class="{part}"' in shown for part in ("death", "limit", "band"))
    assert "cn[0000-0999]" in shown
    assert (counts["i"], counts["polyline"] <= 5 * counts["svg"]) == (1000, True)
    assert len(shown) < 200_000


def test_markup_in_a_log_stays_text(tmp_path):
    markup = "<script>alert(1)</script></pre><img src=x onerror=alert(2)>\u202e"
    log = tmp_path / "<img src=y>"
    log.write_text(f"$ mpirun {markup}\n[n1:12] Read -1, expected 4096, errno = 1 {markup}\n")
    shown, counts = shown_in_browser(tmp_path, log, "--works-with", markup)
    assert ("&lt;script&gt;alert(1)" in shown, "\u202e" in shown, counts["mark"]) == (
        True,
        False,
        1,
    )


def page_of(name):
    return support.mpidoctor("report", RECORDS / name, "--html", "-").stdout


def test_the_rank_dies_on_the_line_of_its_limit():
    page = page_of("1-bundle-map-count-limit.tar.gz")
    chart = page.partition("<b>Mappings of a rank")[2].partition("</svg>")[0]
    assert "peak 4,001, limit 4,000" in chart
    (limit,) = re.findall(r'class="limit" d="M0 ([\d.]+)', chart)
    (moment,) = re.findall(r'class="moment" d="M([\d.]+)', chart)
    deaths = dict(re.findall(r'class="death" d="M([\d.]+) ([\d.]+)', chart))
    assert float(deaths[moment]) == pytest.approx(float(limit), abs=0.2)


def test_a_stack_that_grows_in_two_ranks_is_shown_once():
    stacks = page_of("1-bundle-regcache-growth.tar.gz").partition("Growing call stacks</h2>")[2]
    assert stacks.count("93.8 MiB pinned, growing") == 1
    assert "and 1 more rank" in stacks
    assert "\nbroadcast_from (faulty.c:" in stacks


def test_the_cure_stands_with_the_verdict_and_the_trials_follow():
    page = page_of("1-fix-open-files-limit")
    assert page.index("Cured by: raise the soft") < page.index("<svg") < page.index("2 of 2</td>")


def test_a_spike_survives_the_thinning_of_a_long_series():
    series = [(float(second), 900.0 if second == 4321 else 10.0) for second in range(10_000)]
    chart = chart_of("", [Track("", series, 900, colour=0)], Clock(10_000, None), False, False)
    heights = [float(point.split(",")[1]) for point in chart.lines[0].points.split()]
    assert (len(heights) < 250, min(heights)) == (True, chart.limit_y)


def test_the_page_has_the_jobs_total_against_its_request(tmp_path):
    held = sized.sample(350, 350, others_anonymous_kib=50 << 10, others_resident_kib=90 << 10)
    watch = sized.node(held, held, held, slurm={"MEM_PER_NODE": 2048})
    job = sized.record(watch, settings={"JobAcctGatherType": "jobacct_gather/none"})
    sized.save(job, tmp_path / "record")
    support.mpidoctor("report", "--html", tmp_path / "page.html", tmp_path / "record")
    page = (tmp_path / "page.html").read_text()
    assert "peak 750 MiB, limit 2 GiB" in page
    assert "<pre>#SBATCH --mem=900M</pre>" in page
