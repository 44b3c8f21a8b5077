"""The watcher's work in the background, when it cannot have a thread."""

import pytest

from mpidoctor.probe.watch import survey
from mpidoctor.probe.watch.journal import Journal


def refused(*_):
    raise RuntimeError("can't start new thread")


def never_begins(*_):
    return 1


@pytest.mark.parametrize("start", [survey._thread.start_new_thread, refused, never_begins])
def test_each_piece_of_work_is_done_once_and_in_order(tmp_path, monkeypatch, start):
    monkeypatch.setattr(survey._thread, "start_new_thread", start)
    monkeypatch.setattr(survey, "_THREAD_START_SECONDS", 0.01)
    surveyor, done = survey.Surveyor(Journal(str(tmp_path), "node"), {}, {}, None), []
    for number in range(3):
        surveyor.afterwards(lambda number=number: done.append(number))
    surveyor.wait()
    assert done == [0, 1, 2]
