import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpidoctor import MpidoctorError, explain_text
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import each
from mpidoctor.render.json_output import to_json
from tests.explain.paste_forms import BYTE_FORMS, TEXT_FORMS
from tests.support import LOGS, verdict

FORMS = {**TEXT_FORMS, **BYTE_FORMS}
MARKINGS = ["crlf", "colour", "srun-label", "hydra-label", "openmpi-tag", "timestamp", "indented"]
MAILINGS = ["quoted", "wrapped-72", "wrapped-and-quoted", "thread", "flattened", "fenced", "html"]
texts = st.sampled_from([log.read_text() for log in LOGS])


@pytest.fixture(scope="module")
def samples():
    return [text for entry in load_knowledge().signatures.values() for text in each(entry.sample)]


@pytest.mark.parametrize("form", FORMS)
def test_no_paste_form_changes_a_verdict(form):
    for log in LOGS:
        text = log.read_text()
        assert verdict(explain_text(FORMS[form](text))) == verdict(explain_text(text)), log.name


@given(texts, st.sampled_from(MARKINGS), st.sampled_from(MAILINGS), st.sampled_from([*BYTE_FORMS]))
@settings(max_examples=80)
def test_nor_do_several_forms_together(text, marking, mailing, encoding):
    pasted = FORMS[encoding](FORMS[mailing](FORMS[marking](text)))
    assert verdict(explain_text(pasted)) == verdict(explain_text(text))


@given(st.sampled_from([b"", b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"\xff\xfe"]), st.binary())
def test_any_bytes_give_a_diagnosis_or_a_clear_error(magic, content):
    with contextlib.suppress(MpidoctorError):
        assert explain_text(magic + content).schema == 1


@given(st.data())
@settings(max_examples=200)
def test_mangled_messages_never_crash_the_reader(samples, data):
    text = "\n".join(data.draw(st.lists(st.sampled_from(samples), min_size=1, max_size=4)))
    cut = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text(max_size=5) | st.sampled_from(["9" * 5000, " > ", "&#0;", "\u0130"]))
    assert to_json(explain_text("job output " * 5 + text[:cut] + noise + text[cut:])).isascii()
