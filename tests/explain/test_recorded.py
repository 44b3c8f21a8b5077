import pytest

import mpidoctor
from tests.support import LOGS, causes, note_ids


@pytest.mark.parametrize("log", LOGS, ids=lambda log: log.stem)
def test_real_output_gives_the_injected_fault(log):
    injected = log.name.split(".")[0]
    diagnosis = mpidoctor.explain(log)
    if injected == "none":
        assert causes(diagnosis) == []
        assert note_ids(diagnosis)[0].startswith("application-")
    else:
        assert causes(diagnosis)[0] == injected
        lines = log.read_text().splitlines()
        first = diagnosis.findings[0].evidence[0]
        assert first.text.split()[-1] in " ".join(lines[first.line - 1 : first.line + 25])
