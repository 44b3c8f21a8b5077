"""The default answer is short, and --all has the rest."""

import io

import pytest

import mpidoctor
from mpidoctor.cli.main import main
from mpidoctor.record.diagnosis import Diagnosis, Finding, NodeGroup, Note
from mpidoctor.render.diagnosis import headline_without_finding
from mpidoctor.render.first_screen import show_answer, show_ending
from mpidoctor.render.terminal import Screen
from tests.support import LOGS, ROOT

RECORD = ROOT / "tests" / "records" / "1-run-open-files-limit"
SURE = Finding("out-of-memory", "confirmed", "It was killed.", None, [], [], [])


def diagnosis(*findings, notes=(), **fields):
    notes = [Note(each, "Text.") for each in notes]
    return Diagnosis(findings=list(findings), ruled_out=[], notes=notes, stack={}, **fields)


def shown(result, record=""):
    screen = Screen(stream := io.StringIO())
    show_answer(screen, result, everything=False)
    show_ending(screen, result, None, everything=False, record=record)
    screen.show()
    return stream.getvalue()


@pytest.mark.parametrize("path", [RECORD, *LOGS], ids=lambda path: path.name)
def test_one_screen_holds_one_remedy_and_all_holds_every_one(path, capsys):
    remedies = [x.text for each in mpidoctor.explain(path).findings for x in each.remedies]
    main(["explain", str(path)])
    short = capsys.readouterr().out
    main(["explain", "--all", str(path)])
    whole = " ".join(capsys.readouterr().out.split())
    assert len(short.splitlines()) <= 24
    assert [x for x in dict.fromkeys(remedies) if x in " ".join(short.split())] == remedies[:1]
    assert all(text in whole for text in remedies)
    assert short.endswith(": add --all\n") or not remedies


@pytest.mark.parametrize(
    "note", ["input-truncated", "setting-ignored", "node-silent", "regcache-stale", "a-sites-own"]
)
def test_a_note_that_changes_what_to_do_stays_beside_a_sure_cause(note):
    text = shown(diagnosis(SURE, notes=["peak-use", "first-failure", note]))
    assert (f"[{note}]" in text, "[peak-use]" in text, "[first-failure]" in text) == (1, 0, 0)


def test_what_could_not_be_read_is_told_when_nothing_was_found():
    assert "[unreadable]" in shown(diagnosis(notes=["unreadable"]))


def test_a_verb_that_ran_the_job_points_to_its_record():
    assert shown(diagnosis(SURE), "-a b").endswith(": mpidoctor explain --all './-a b'\n")


@pytest.mark.parametrize(
    ("fields", "headline"),
    [
        ({"job_failed": False}, "No problem found: the job ended well."),
        ({"notes": ["peak-use"]}, "No problem found while the job was watched."),
        ({"node_groups": [NodeGroup("n[1-2]", 2, {})]}, "No problem found on the 2 nodes checked."),
        ({"notes": ["stands-still"]}, "The job stands still, and the cause is not known."),
        ({"job_failed": True}, "The job failed, and its cause is not known."),
    ],
)
def test_the_headline_without_a_finding(fields, headline):
    assert headline_without_finding(diagnosis(**fields)) == headline
