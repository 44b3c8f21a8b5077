import re
import subprocess

import pytest
from markdown_it import MarkdownIt

import mpidoctor
from mpidoctor.probe.records.listing import Listing
from mpidoctor.probe.records.node import Limit
from mpidoctor.record import store
from tests import support
from tests.check.nodes import node, record_of
from tests.facilities import needs
from tests.report.writing import RECORDS, mail, section
from tests.support import LOGS, ROOT, causes

EXAMPLE = ROOT / "examples" / "job.log"
MARKUP = "<script>a</script> ``` ```` [link](http://x) ![i](http://y) **b** _c_ <b> &lt; \x1b]0;t"


def lead_of(text):
    return text.partition("\n\n")[0].splitlines()


@pytest.mark.parametrize("evidence", [*sorted(RECORDS.iterdir()), *LOGS], ids=lambda x: x.name)
def test_it_opens_with_at_most_ten_lines_that_give_the_verdict(evidence):
    lead = lead_of(mail(evidence))
    assert 2 <= len(lead) <= 10
    assert (causes(mpidoctor.explain(evidence)) or ["The job failed"])[0] in lead[0]


def test_a_watched_job_brings_what_maintainers_ask_for():
    text = mail(RECORDS / "1-bundle-map-count-limit.tar.gz")
    assert "no-mappings" in section(text, "Command")
    assert "> " in section(text, "The job's output")
    assert "Works with: --mca pml ob1" in section(text, "What was tried")
    assert "UCX_TLS=rc,self" in section(text, "Settings")
    assert re.search(r"vm.max_map_count +4000", section(text, "System and limits"))
    assert "Configure command line" in section(text, "ompi_info")
    assert "Configured with" in section(text, "ucx_info -v")
    assert "Device: rxe0:1" in section(text, "ucx_info -d")
    assert "max_qp:" in section(text, "ibv_devinfo -v")
    assert "_info" not in section(text, "Still missing")


def test_a_search_for_the_cure_is_told():
    text = mail(RECORDS / "1-fix-open-files-limit")
    assert "- Cured by: raise the soft limit (ulimit -n)" in lead_of(text)
    assert "0/1 passed" in section(text, "What was tried")


def test_a_bad_node_stands_beside_a_good_one(tmp_path):
    nodes = [node("n1"), node("n2", limits={"open_files": Limit(32, 64)}), node("n3")]
    store.save_record(tmp_path, record_of(nodes), b"")
    devices = [Listing(node=x.name, command="ibv_devinfo", text=f"of {x.name}") for x in nodes]
    store.save_listings(tmp_path, devices)
    text = mail(tmp_path)
    table = section(text, "System and limits")
    assert re.search(r"n2 \(bad\) +n1 \(good\)", table)
    assert re.findall(r"(?m)^\* (.*?) {2,}(.*?) {2,}(.*)", table) == [
        ("open files (ulimit -n)", "32 (hard: 64)", "4096")
    ]
    assert re.findall(r"(?m)^of (\w+)", text) == ["n2", "n1"]


def test_what_is_missing_fits_the_stack_and_can_be_added_as_a_file(tmp_path):
    log = ROOT / "tests/logs/cma-denied.openmpi.log"
    missing = section(mail(log), "Still missing")
    assert all(each in missing for each in ("ompi_info", "mpidoctor check", "ulimit -a"))
    assert "mpichversion" not in missing
    for name, command in [("a", "ompi_info"), ("b", "ulimit -a"), ("c", "ucx_info -d")]:
        needs.program(command.split()[0].replace("ulimit", "bash"), "openmpi-bin ucx-utils")
        subprocess.run(["bash", "-c", f"{command} > {tmp_path / name}"], check=True)
    text = mail(log, tmp_path)
    assert "Configure command line" in section(text, "ompi_info")
    assert "max locked memory" in section(text, "ulimit -a")
    assert not re.search("ompi_info|ulimit|ucx_info -d", section(text, "Still missing"))


def test_the_command_is_the_one_before_the_error(tmp_path):
    script = "$ srun hostname\n[me@gate ~]$ A=1 srun -N2 \\\n  ./app\n"
    (tmp_path / "log").write_text(f"{script}{EXAMPLE.read_text()}$ srun -N1 ./app\n")
    assert "- Command: A=1 srun -N2 ./app" in lead_of(mail(tmp_path / "log"))


def test_an_unknown_failure_shows_how_the_log_ends(tmp_path):
    (tmp_path / "log").write_text("".join(f"step {number}\n" for number in range(500)))
    assert "500: step 499" in section(mail(tmp_path / "log"), "The job's output")


def test_it_stays_under_150_kb_whatever_it_is_given(tmp_path):
    long = "\x01`\u20ac" * 3000
    variables = {f"UCX_{number}": long for number in range(30)}
    nodes = [node(f"n{2 * n}", environment=variables, kernel=f"{n}{long}") for n in range(30)]
    store.save_record(tmp_path, record_of(nodes), (EXAMPLE.read_text() + long).encode() * 50)
    listings = [Listing(command=f"tool {n}", text=f"{long}\n" * 9) for n in range(8)]
    store.save_listings(tmp_path, listings)
    text = mail(tmp_path)
    assert 50_000 < len(text.encode()) < 125_000
    assert "more lines; --bundle keeps them" in section(text, "Settings")
    assert "privileged-qkey" in section(text, "Diagnosis")


def test_markup_in_a_log_stays_text(tmp_path):
    line = EXAMPLE.read_text().splitlines()[0]
    (tmp_path / "*a*").write_text(f"$ mpirun -np 2 {MARKUP}\n{line} {MARKUP}\n```\n# title\n")
    text = mail(tmp_path / "*a*", "--works-with", MARKUP)
    tags = set(re.findall(r"<(\w+)", MarkdownIt().render(text)))
    assert tags == {"ul", "li", "p", "h2", "pre", "code"}
    assert ("<script>a" in text, "\x1b" in text) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["job.log", "--markdown", "job.log"], "named twice"),
        (["--html", "job.log", EXAMPLE], "is not a report"),
        ([".", "--markdown", "job.log"], "is not a report"),
        (["job.log", "--html", "a", "--bundle", "a"], "named twice"),
        (["job.log", "--html", "a", "--bundle", "absent/b"], "no folder absent"),
    ],
)
def test_no_file_is_lost_or_half_the_work_done(tmp_path, arguments, reason):
    (tmp_path / "job.log").write_text("text\n")
    done = support.mpidoctor("report", *arguments, cwd=tmp_path)
    assert (done.returncode, reason in done.stderr) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"job.log": "text\n"}


def test_an_earlier_report_is_replaced(tmp_path):
    for log in LOGS[:2]:
        assert support.mpidoctor("report", log, "--markdown", tmp_path / "out").returncode == 1
    assert LOGS[1].name in (tmp_path / "out").read_text()
