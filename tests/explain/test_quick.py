"""The reader for many jobs finds what a study of every line finds."""

import functools
import io
import random

import pytest

from benchmarks.outputs import FILLERS, Outputs, failures
from mpidoctor.diagnose.judge import judge, judge_for_admin
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import each
from mpidoctor.logs import prefilter
from mpidoctor.logs.quick import QuickReader
from mpidoctor.logs.reader import LogReader
from mpidoctor.record.case import Case
from tests.explain.paste_forms import TEXT_FORMS
from tests.support import ROOT

KNOWLEDGE = load_knowledge()
LOGS = [path.read_text() for path in sorted((ROOT / "tests" / "logs").glob("*.log"))]
SAMPLES = [text for entry in KNOWLEDGE.signatures.values() for text in each(entry.sample)]
KINDS = list(FILLERS)
HELP_BLOCK = f"""{"-" * 74}
WARNING: There was an error initializing an OpenFabrics device.

  Local host:   node{{}}
  Local device: mlx5_0
{"-" * 74}
"""


@functools.cache
def quick_reader():
    pytest.importorskip("hyperscan")
    return QuickReader(KNOWLEDGE)


@pytest.fixture
def outputs():
    return Outputs(seed=1, stock_lines=2600)


def case_of(text, quick=None):
    reader = LogReader(KNOWLEDGE, quick=quick)
    reader.read_stream("job.out", io.BytesIO(text if isinstance(text, bytes) else text.encode()))
    return Case(log=reader.evidence, has_output=True)


def assert_same_diagnosis(text):
    assert judge(case_of(text, quick_reader()), KNOWLEDGE) == judge(case_of(text), KNOWLEDGE), text


def buried(texts, outputs, filler_bytes):
    for index, text in enumerate(texts):
        share_after = (0, 0.5, 1)[index % 3]
        yield outputs.output(KINDS[index % 4], len(text) + filler_bytes, text, share_after)


@pytest.mark.parametrize("step", [73, pytest.param(5, marks=pytest.mark.long)])
def test_real_logs_alone_and_buried(outputs, step):
    texts = LOGS + failures()[::step] + SAMPLES[:: 3 * step - 2]
    for text in (*texts, *buried(texts, outputs, 3000)):
        assert_same_diagnosis(text)


@pytest.mark.parametrize("step", [600, pytest.param(45, marks=pytest.mark.long)])
def test_real_logs_buried_in_100_kb(outputs, step):
    for text in buried(failures()[::step], outputs, 100_000):
        assert_same_diagnosis(text)


@pytest.mark.parametrize("step", [4, pytest.param(1, marks=pytest.mark.long)])
def test_the_forms_of_a_paste(step):
    for form in list(TEXT_FORMS.values())[::step]:
        assert_same_diagnosis(form(LOGS[1]))
    assert_same_diagnosis("open: Trop de fichiers ouverts\nGetötet\n".encode("latin-1"))


@pytest.mark.parametrize(
    "template",
    [
        "[node{}:77] Read -1, expected 4096, errno = 1\n",
        "[node7:77] accept failed: errno {}\n",
        "step 7: {} MPI requests failed\n",
        "max locked memory (kbytes, -l) {}\n",
        "export UCX_IB_NUM_PATHS={}\n",
        HELP_BLOCK,
    ],
)
def test_a_flood_keeps_its_counts_hosts_and_odd_numbers(outputs, template):
    numbers = [0] * 9 + list(range(28)) + [0] * 9
    text = "".join(template.format(x) + outputs.filler("solver", 300 * (x % 2)) for x in numbers)
    assert case_of(text, quick_reader()).log == case_of(text).log


def test_a_failure_in_the_words_of_harmless_lines_is_found(outputs):
    harmless = outputs.filler("worded", 5000)
    assert not case_of(harmless, quick_reader()).log.hits
    text = f"{harmless}Warning: line search failed at step 5: Too many open files\n{harmless}"
    assert case_of(text, quick_reader()).log.hits == case_of(text).log.hits != []


def test_a_command_is_read_to_the_end_of_its_continued_lines(outputs):
    options = "".join(f"  --mca btl_tcp_option{number} {number} \\\n" for number in range(30))
    text = outputs.output("solver", 4000, f"mpirun -n 4 \\\n{options}  ./solver\n", 0.5)
    log = case_of(text, quick_reader()).log
    assert len(log.settings) == 30
    assert log == case_of(text).log


def test_the_logs_read_before_make_no_difference(outputs):
    texts = list(buried(failures()[::40], outputs, 20_000))
    in_order = {text: case_of(text, quick_reader()) for text in texts}
    random.Random(1).shuffle(texts)
    another = QuickReader(KNOWLEDGE)
    assert {text: case_of(text, another) for text in texts} == in_order


def test_of_a_long_output_little_is_studied(outputs):
    text = outputs.output("worded", 100_000, LOGS[0]).encode()
    reading = quick_reader().read(text, "job.out")
    assert reading.hits
    assert 0 < sum(len(page.text) for page in reading.pages) < len(LOGS[0]) + 3000


def test_a_large_log_keeps_the_complaints_at_both_its_ends(outputs):
    progress = "step 1 done\n" * 25_000
    text = f"FATAL: no mesh\n{progress}{outputs.filler('worded', 1000)}Error: lost atoms"
    log = case_of(text, quick_reader()).log
    assert (log.complaints[0].line, log.complaints[-1].subject) == (1, "program")
    assert log == case_of(text).log


def test_without_hyperscan_every_line_is_studied(monkeypatch):
    monkeypatch.setattr(prefilter, "compiled", lambda *_: None)
    assert case_of(LOGS[0], QuickReader(KNOWLEDGE)) == case_of(LOGS[0])


@pytest.mark.parametrize("step", [30, pytest.param(3, marks=pytest.mark.long)])
def test_the_admins_diagnosis_has_the_same_first_remedy_for_an_admin(step):
    def for_admin(finding):
        fitting = [x for x in finding.remedies if x.who == "admin" and not x.needs_unseen_component]
        return finding.cause, finding.confidence, fitting[:1]

    for text in LOGS + failures()[::step]:
        case = case_of(text, quick_reader())
        short, whole = (way(case, KNOWLEDGE).findings for way in (judge_for_admin, judge))
        assert list(map(for_admin, short)) == list(map(for_admin, whole))
