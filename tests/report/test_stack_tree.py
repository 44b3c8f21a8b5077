"""The ranks' merged stacks in a report, and the rows behind them in a bundle."""

import json
import shutil

import pytest
from msgspec.structs import replace

from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.encoding import to_json
from mpidoctor.probe.records.looks import Looks, ProcessLooks, StackFrame, SystemCall
from mpidoctor.probe.records.watch import BusyThread, Cores, Inspection
from mpidoctor.record import bundle
from mpidoctor.record.diagnosis import RankGroup
from mpidoctor.report.contents import contents_of
from mpidoctor.report.markdown import to_markdown
from mpidoctor.report.material import collect
from mpidoctor.report.page.render import to_html
from mpidoctor.report.stack_tree import stack_tree, tree_lines
from tests.report.test_page import Elements
from tests.report.writing import RECORDS, report, section, text_of

RUN = RECORDS / "1-run-open-files-limit"
MAIN = "main (model.f90:12)"
STUCK = RankGroup(
    "17", 1, "node03", "open", ["forcing (forcing.f90:88)", MAIN], None, "blocked", "/in.nc"
)
WAITING = RankGroup(
    "0-16,18-255", 255, "node[01-16]", "MPI_Barrier", ["step (step.f90:7)", MAIN], None, "in-mpi"
)


def many(count):
    def frames(n):
        return [f"kernel (k.c:{n})", f"phase{n % 7} (p.c:9)", MAIN]

    ones = [RankGroup(str(n), 1, "n1", "MPI_Recv", frames(n)) for n in range(256, 254 + count)]
    return [STUCK, *ones, WAITING]


def forms_with(groups):
    knowledge = load_knowledge()
    contents = contents_of(collect([str(RUN)], None, knowledge, print), knowledge)
    contents = contents._replace(diagnosis=replace(contents.diagnosis, rank_groups=groups))
    return to_html(contents, False), to_markdown(contents, False)


def test_the_shared_frames_stand_once_and_the_odd_group_first():
    assert section(forms_with([STUCK, WAITING])[1], "Where the ranks stand").split("\n")[3:-2] == [
        "+ 256 ranks: 0-255",
        "  main (model.f90:12)",
        "  + rank 17  <-- the odd group",
        "  | forcing (forcing.f90:88)",
        "  | open(/in.nc) [blocked]",
        "  + 255 ranks: 0-16,18-255",
        "    step (step.f90:7)",
        "    MPI_Barrier",
    ]


def test_among_groups_of_one_size_none_is_odd():
    assert "odd" not in "".join(tree_lines([STUCK, replace(WAITING, ranks="3", count=1)]))


def test_a_group_that_ends_where_another_goes_on_has_its_own_branch():
    here = RankGroup("1", 1, "n1", None, [MAIN])
    unseen = RankGroup("", 2, "n1", None, [])
    trunk, other = stack_tree([here, WAITING, unseen]).branches
    assert [each.groups for each in trunk.branches] == [[here], [WAITING]]
    assert (other.who, other.frames) == ("2 processes", ["[no stack]"])


def test_a_recursion_keeps_its_two_ends():
    (branch,) = stack_tree([replace(WAITING, frames=["down (a.c:3)"] * 5000 + [MAIN])]).branches
    assert (branch.frames[0], branch.frames[-1], len(branch.frames)) == (MAIN, "MPI_Barrier", 13)


def test_many_groups_are_folded_but_the_odd_one_is_in_sight():
    page, mail = forms_with(many(230))
    tree = page.partition('<ul class="tree">')[2].partition("<h2")[0]
    assert (tree.count("<details") > 200, tree.count("<details open") < 10) == (True, True)
    assert "<details>" not in tree.partition("the odd group")[0]
    assert "And 30 ranks in 30 more groups." in tree
    assert "255 ranks: 0-16,18-255" in mail
    assert len(section(mail, "Where the ranks stand").splitlines()) < 50


def test_a_group_that_parts_at_every_frame_of_a_recursion_is_drawn():
    groups = [RankGroup(str(n), 1, "n1", None, ["down (a.c:3)"] * n) for n in range(1, 201)]
    assert "rank 200" in forms_with(groups)[0]


def test_markup_in_a_frame_stays_text():
    markup = "<img src=x></pre>```\u202e"
    page, mail = forms_with([RankGroup("0", 1, markup, markup, [markup], file=markup), WAITING])
    elements = Elements()
    elements.feed(page)
    assert ("img" in elements.counts, "\u202e" in page + mail) == (False, False)
    assert ("&lt;img src=x&gt;" in page, "````text\n+ rank 0" in mail) == (True, True)


CORES = Cores(5.0, 2.0, [BusyThread(7, "0-3,8", 1.0, 0.5)], {"0,4": 3, "1,5": 99}, "0-7")


@pytest.fixture
def record(tmp_path):
    stack = [
        StackFrame("/usr/lib/libmpi.so.40", 16, "MPI_Recv"),
        StackFrame("/home/kwyjibo/bin/model", 32, "main", "/home/kwyjibo/src/model.c", 12),
        StackFrame(function="load", file="/scratch/zorblax42/run.py", line=3),
    ]
    call = SystemCall("openat", "/home/quuxly/in.nc", "fifo", wchan="fifo_open")
    looks = Looks([ProcessLooks(7, "SS", [0, 0], system_call=call)], [stack], 1.0)
    shutil.copytree(RUN, tmp_path / "record")
    with next(tmp_path.glob("record/watch/*")).open("ab") as journal:
        journal.write(to_json(CORES) + b"\n" + to_json(Inspection(6.0, looks, 5.0)) + b"\n")
    return tmp_path / "record"


def test_the_paths_in_stacks_and_system_calls_get_aliases(record, tmp_path):
    outputs = report(tmp_path, record)
    for name in ("kwyjibo", "zorblax", "quuxly"):
        assert not any(name in text_of(path) for path in outputs.values()), name
    (watch,) = bundle.read_bundle(str(outputs["bundle"])).records[0].watches
    (process,), (stack,) = watch.inspection.looks.processes, watch.inspection.looks.stacks
    assert (process.system_call.file[:10], process.system_call.kind) == ("/home/anon", "fifo")
    assert (stack[0].function, stack[1].file[-12:], stack[1].line) == (
        "MPI_Recv",
        "/src/model.c",
        12,
    )
    assert watch.cores == [CORES]


def test_a_bad_value_in_those_rows_of_a_bundle_costs_only_itself(record, tmp_path):
    shutil.unpack_archive(report(tmp_path, record)["bundle"], tmp_path / "open", "gztar")
    (path,) = [x for x in tmp_path.glob("open/**/*.json") if "inspection" in x.read_text()]
    document = json.loads(path.read_text())
    (watch,) = document.get("records", [document])[0]["watches"]
    watch["inspection"]["still_seconds"] = watch["cores"][0]["granted_cpus"] = "many"
    path.write_text(json.dumps(document))
    (read,) = bundle.read_bundle(str(tmp_path / "open")).records
    assert (read.watches[0].cores, read.watches[0].inspection.seconds) == ([CORES], 6.0)
    assert read.damage


def test_an_mpi_call_that_is_also_the_innermost_frame_stands_once():
    (branch,) = stack_tree([replace(WAITING, frames=["MPI_Barrier", MAIN])]).branches
    assert branch.frames == [MAIN, "MPI_Barrier"]
