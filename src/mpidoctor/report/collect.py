"""Take logs, records and bundles into one bundle."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from pathlib import Path

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launch.gather import gather_case
from mpidoctor.launch.kept_output import KeptOutput
from mpidoctor.logs.inputs import LogInput
from mpidoctor.logs.reader import STANDARD_INPUT, LogReader
from mpidoctor.probe.frames import FRAME_LINE
from mpidoctor.record.bundle import Bundle, is_bundle, read_bundle


def collect(paths: list[str], knowledge: Knowledge) -> Bundle:
    with tempfile.TemporaryDirectory(prefix="mpidoctor-") as scratch:
        if STANDARD_INPUT in paths:
            # It is read twice.
            with open(spooled := os.path.join(scratch, "stdin"), "wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
            paths = [spooled if path == STANDARD_INPUT else path for path in paths]
        case = gather_case(paths, knowledge)
        bundle = Bundle(records=case.records, has_output=case.has_output)
        texts = [(path, _text_of(path, Path(scratch), knowledge)) for path in case.log.paths]
    texts += [
        item
        for path in paths
        if os.path.isfile(path) and is_bundle(path)
        for item in read_bundle(path).logs.items()
    ]
    for path, text in texts:
        name = os.path.basename(path).encode(errors="replace").decode()
        bundle.logs[f"{len(bundle.logs)}-{name}" if name in bundle.logs else name] = text
    return bundle


def _text_of(path: str, scratch: Path, knowledge: Knowledge) -> str:
    """Cut as `run` cuts a job's output. Frames go, since no redaction would see into them."""
    copy = scratch / "copy"
    kept = KeptOutput(copy, LogReader(knowledge))
    listen = kept.listener()
    with open(path, "rb") as stream:
        for block in LogInput(path, stream).blocks():
            lines = FRAME_LINE.sub(b"\n", block)
            for start in range(0, len(lines), 1 << 15):
                listen(lines[start : start + (1 << 15)])
            kept.study()
    kept.close()
    text = copy.read_bytes().decode(errors="ignore")
    copy.unlink()
    return text
