"""Write a report in all its forms, and read them back."""

import gzip
import io
import os
import shutil
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import msgspec

from mpidoctor.cli.main import main
from mpidoctor.record import layout, store
from tests.support import ROOT

RECORDS = ROOT / "tests" / "records"
FORMS = ["html", "markdown", "bundle"]


def text_of(path):
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".bundle" else content).decode(
        errors="ignore"
    )


def section(text, title):
    return text.partition(f"\n## {title}")[2].partition("\n## ")[0]


def copy_to_many_nodes(source, folder, count):
    (folder / "watch").mkdir(parents=True)
    store.save_manifest(folder, store.load_manifest(source))
    shutil.copy(source / layout.OUTPUT, folder)
    (journal,) = source.glob("watch/*")
    name = msgspec.json.encode(store.load_record(source).watches[0].name)
    for number in range(count):
        rows = journal.read_bytes().replace(name, b'"cn%04d"' % number)
        (folder / "watch" / f"{number}.jsonl").write_bytes(rows)


def run_report(*arguments, env=None):
    """In this process, since starting Python would be most of the time."""
    output, errors = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with mock.patch.dict(os.environ, env or {}), redirect_stdout(output), redirect_stderr(errors):
        status = main(["report", *map(str, arguments)])
    assert (status in (0, 1), "warning" in errors.getvalue()) == (True, False), errors.getvalue()
    return output.buffer.getvalue().decode()


def report(folder, *arguments, env=None):
    outputs = {form: folder / f"out.{form}" for form in FORMS}
    run_report(
        *arguments,
        *(word for form, path in outputs.items() for word in (f"--{form}", path)),
        env=env,
    )
    return outputs


def mail(*arguments):
    return run_report("--no-redact", *arguments)
