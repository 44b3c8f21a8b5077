"""The judge's own rules: its signals, its sentences and how it sums them up."""

import ast
import itertools
import json
import re

import pytest

import mpidoctor
from mpidoctor.detect import detectors
from mpidoctor.detect.detectors import Detector
from mpidoctor.detect.nodes import OnEachNode
from mpidoctor.detect.signal import OUTPUT, PROGRAM, Grade, phrase, signal
from mpidoctor.diagnose.combine import combine
from mpidoctor.diagnose.sentences import write
from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.node import Space
from tests import support
from tests.check.nodes import GIB, judged, node
from tests.support import LOGS, ROOT

SOURCE = ROOT / "src" / "mpidoctor"
RECORD = ROOT / "tests" / "records" / "1-run-open-files-limit"


def about_failure(grade, cause, **changes):
    return signal(grade, cause, "as-written")._replace(is_about_failure=True, **changes)


def verdicts(*signals):
    return {each.cause: each.verdict for each in combine(list(signals), load_knowledge())}


def test_only_proof_confirms_however_much_else_agrees():
    signals = [about_failure(Grade.STRONG, "memlock-limit", group=str(n)) for n in range(5)]
    assert verdicts(*signals) == {"memlock-limit": "likely"}


def test_signals_of_one_group_do_not_add_up():
    assert verdicts(*[about_failure(Grade.FITS, "shm-space")] * 9) == {"shm-space": "possible"}


def test_support_alone_raises_no_cause():
    signals = [about_failure(Grade.SUPPORTS, "shm-space", group=str(n)) for n in range(9)]
    assert verdicts(*signals) == {"shm-space": "unsupported"}


def test_the_programs_own_fault_is_a_rival():
    limit = about_failure(Grade.STRONG, "open-files-limit")
    assert verdicts(limit, about_failure(Grade.STRONG, PROGRAM))["open-files-limit"] == "possible"


def test_evidence_for_a_minor_candidate_unseats_the_leading_one():
    leading = about_failure(Grade.FITS, "memlock-limit", group=OUTPUT, log_odds=5.5)
    minor = about_failure(Grade.FITS, "mtt-limit", group=OUTPUT, log_odds=1.5)
    assert verdicts(leading, minor)["memlock-limit"] == "likely"
    favoured = signal(Grade.SUPPORTS, "mtt-limit", "as-written")
    assert verdicts(leading, minor, favoured)["memlock-limit"] == "possible"


def test_the_faults_of_a_node_stand_side_by_side():
    signals = [signal(Grade.STRONG, cause, "as-written") for cause in ("shm-space", "mtt-limit")]
    assert set(verdicts(*signals).values()) == {"likely"}


def test_the_order_of_the_arguments_changes_nothing():
    paths = [RECORD, *LOGS[::3]][:4]
    first, *others = (mpidoctor.explain(*order) for order in itertools.permutations(paths))
    assert first.findings
    assert all(each == first for each in others)


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.name)
def test_a_failed_job_is_never_told_that_it_has_no_problem(log):
    diagnosis, shown = mpidoctor.explain(log), support.mpidoctor("explain", log).stdout
    assert diagnosis.job_failed or diagnosis.findings
    assert "No problem found" not in shown
    assert "\nNext, " in shown
    assert diagnosis.findings or diagnosis.first_error.text in shown
    assert not {note.id for note in diagnosis.notes} & set(support.causes(diagnosis))


def test_why_gives_the_signals_that_add_up_to_each_chance():
    arguments = ["explain", "--why", ROOT / "examples" / "job.log"]
    first = json.loads(support.mpidoctor(*arguments, "--json").stdout)["why"][0]
    total = first["prior_log_odds"] + sum(x["log_odds"] for x in first["signals"] if x["counts"])
    assert (first["cause"], first["verdict"]) == ("privileged-qkey", "likely")
    assert first["chance"] == pytest.approx(1 / (1 + 2.71828**-total), abs=0.001)
    assert "privileged-qkey: likely, 97.0%" in support.mpidoctor(*arguments).stdout


def syntax_of(*folders):
    trees = (
        ast.parse(path.read_text()) for name in folders for path in (SOURCE / name).rglob("*.py")
    )
    return [each for tree in trees for each in ast.walk(tree)]


def test_the_code_and_the_data_have_the_same_sentences():
    nodes, sentences = syntax_of("detect", "diagnose"), load_knowledge().sentences.keys()
    constants = {each.value for each in nodes if isinstance(each, ast.Constant)}
    # A family of keys, as in f"use-gid-{component}".
    heads = (
        getattr(each.values[0], "value", "") for each in nodes if isinstance(each, ast.JoinedStr)
    )
    families = tuple(head for head in heads if isinstance(head, str) and head.endswith("-"))
    assert {key for key in sentences if not key.startswith(families)} <= constants
    place_of_key = {"phrase": 0, "note": 1, "signal": 2, "Blame": 2}
    for call in (each for each in nodes if isinstance(each, ast.Call)):
        place = place_of_key.get(getattr(call.func, "id", None), len(call.args))
        for key in (x for argument in call.args[place : place + 1] for x in ast.walk(argument)):
            if isinstance(key, ast.Constant) and "-" in str(key.value):
                assert key.value in sentences or key.value in families


def test_a_value_is_never_read_as_a_template():
    text = "{meaning} [[x]] %s"
    assert write(phrase("as-written", text=text), load_knowledge()) == text


def test_a_detector_of_an_unknown_cause_is_refused():
    with pytest.raises(KnowledgeError, match="no-such-cause"):
        detectors.check_detectors([Detector(list, ("no-such-cause",))], load_knowledge())


def test_the_manuals_measured_cause_works(tmp_path, monkeypatch, request):
    section = (ROOT / "docs" / "knowledge.md").read_text().partition("## A measured cause")[2]
    code, data = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    (tmp_path / "site.toml").write_text(data)
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    exec(code, names := {})
    detectors.DETECTORS.append(
        Detector(OnEachNode(names["check_core_files"]), ("no-room-for-cores",))
    )
    request.addfinalizer(detectors.DETECTORS.pop)
    (finding,) = judged([node(temporary=Space("/tmp", 9 * GIB, 9 * GIB))]).findings
    assert (finding.cause, finding.values) == ("no-room-for-cores", {"free_bytes": 9 * GIB})
    assert finding.summary == "/tmp has 9 GiB free, less than the node's memory."
    assert judged([node(temporary=Space("/tmp", 900 * GIB, 900 * GIB))]).findings == []


def test_only_the_stale_setting_counts_as_ignored():
    """The note on it names the setting that replaces it, which works."""
    settings = "export UCX_IB_RCACHE_MAX_REGIONS=9\nexport UCX_RCACHE_MAX_REGIONS=2048\n"
    notes = mpidoctor.explain_text(settings, facts={"ucx": "1.16"}).notes
    (note,) = (each for each in notes if each.id == "setting-ignored")
    assert "Use UCX_RCACHE_MAX_REGIONS" in note.text
    assert note.ignored_settings == ["UCX_IB_RCACHE_MAX_REGIONS"]
