"""Write a report in all its forms, and read them back."""

import gzip

import msgspec

from mpidoctor.record import store
from tests import support
from tests.support import ROOT

RECORDS = ROOT / "tests" / "records"
FORMS = ["html", "markdown", "bundle"]


def report(folder, *arguments, **options):
    outputs = {form: folder / f"out.{form}" for form in FORMS}
    targets = [word for form, path in outputs.items() for word in (f"--{form}", path)]
    done = support.mpidoctor("report", *arguments, *targets, **options)
    assert done.returncode in (0, 1), done.stderr
    assert "warning" not in done.stderr
    return outputs


def text_of(path):
    content = path.read_bytes()
    return (gzip.decompress(content) if path.suffix == ".bundle" else content).decode(
        errors="ignore"
    )


def mail(*arguments, **options):
    done = support.mpidoctor("report", "--no-redact", *arguments, **options)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def section(text, title):
    return text.partition(f"\n## {title}")[2].partition("\n## ")[0]


def copy_to_many_nodes(source, folder, count):
    (folder / "watch").mkdir(parents=True)
    store.save_manifest(folder, store.load_manifest(source))
    (journal,) = source.glob("watch/*")
    name = msgspec.json.encode(store.load_record(source).watches[0].name)
    for number in range(count):
        rows = journal.read_bytes().replace(name, b'"cn%04d"' % number)
        (folder / "watch" / f"{number}.jsonl").write_bytes(rows)
