"""What the record of a real run says of its times."""

import json
import time

from mpidoctor.record import store
from tests.support import mpidoctor


def ending_of(folder):
    return store.load_manifest(folder).ending


def test_line_times_reach_the_manifest_one_pair_a_line(tmp_path):
    before = time.time()
    mpidoctor("run", "--out", tmp_path, "--", "sh", "-c", "printf 'a\\nb\\n'; sleep 1; echo c")
    (first, early), (second, late) = ending_of(tmp_path).line_times
    assert (first, second) == (1, 3)
    assert before < early < late - 0.3 < time.time()
    assert f" [3, {late}]\n" in (tmp_path / store.MANIFEST).read_text()


def test_a_record_without_times_loads(tmp_path):
    ending = {"status": 1, "seconds": 2.0}
    old = {"format": 1, "verb": "run", "mpidoctor": "0", "started": "", "ending": ending}
    (tmp_path / store.MANIFEST).write_text(json.dumps(old))
    assert ending_of(tmp_path).line_times == []
