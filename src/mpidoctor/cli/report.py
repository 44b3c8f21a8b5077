from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path
from typing import Callable

from mpidoctor.cli.output import tell
from mpidoctor.diagnose.judge import judge
from mpidoctor.errors import InputError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.launch.gather import case_of
from mpidoctor.record import store
from mpidoctor.record.bundle import pack
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.render.json_output import to_json
from mpidoctor.report.collect import collect
from mpidoctor.report.contents import Contents
from mpidoctor.report.markdown import to_markdown
from mpidoctor.report.page import to_html
from mpidoctor.report.redact import redact

EXAMPLES = """examples:
  mpidoctor report mpidoctor-1234 --html report.html --markdown ticket.md
  mpidoctor report job.out nodes --bundle for-support.tar.gz

With no file named, the Markdown goes to standard output.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="logs, records and bundles of one job")
    add("--html", metavar="FILE", help="one page that works offline")
    add("--markdown", metavar="FILE", help="a ticket or list mail, under 150 KB")
    add("--bundle", metavar="FILE", help="an archive that explain reads elsewhere")
    add("--no-redact", action="store_true", help="keep names, for your site's own support")


def run(arguments: argparse.Namespace) -> int:
    targets = [
        Path(name) for name in (arguments.html, arguments.markdown, arguments.bundle) if name
    ]
    _refuse_clashes(targets, arguments.paths)
    knowledge = load_knowledge()
    bundle = collect(arguments.paths, knowledge)
    aliases: dict[str, str] = {}
    if not arguments.no_redact:
        causes = _causes(judge(case_of(bundle, knowledge), knowledge))
        bundle, aliases = redact(bundle)
        if causes != _causes(judge(case_of(bundle, knowledge), knowledge)):
            tell(
                "warning: a name is also a word in the messages, and hiding it changed the verdict"
            )
    # Judged after the redaction, so that no sentence of ours can hold a name.
    contents = Contents(bundle, judge(case_of(bundle, knowledge), knowledge))
    forms: list[tuple[str | None, Callable[[], bytes]]] = [
        (arguments.html, lambda: to_html(contents).encode()),
        (arguments.markdown, lambda: to_markdown(contents).encode()),
        (arguments.bundle, lambda: pack(bundle)),
    ]
    for name, make in forms:
        if name:
            store.write_file(Path(name), [make()])
            tell(f"wrote {name}")
    if not targets:
        sys.stdout.buffer.write(to_markdown(contents).encode())
    elif aliases:
        key = Path(f"{targets[0]}.aliases.json")
        # A token's owner knows it, and it should not lie about in one more file.
        kept = {alias: name for name, alias in aliases.items() if not alias.startswith("token")}
        store.write_file(key, [to_json(kept).encode()])
        tell(f"names are replaced; {key} has the originals, for you alone. Read before you send")
    return 1 if contents.diagnosis.findings else 0


def _causes(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    return [(finding.cause, finding.confidence) for finding in diagnosis.findings]


def _refuse_clashes(targets: list[Path], inputs: list[str]) -> None:
    taken = {os.path.realpath(path) for path in inputs}
    for target in targets:
        if os.path.realpath(target) in taken:
            raise InputError(f"{target} is named twice, and would be overwritten")
        if target.exists() and not target.is_file():
            raise InputError(f"{target} is not a regular file")
        taken.add(os.path.realpath(target))
