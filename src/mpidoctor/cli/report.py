from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from mpidoctor.cli.evidence import add_evidence_arguments, paths_of, progress_for, stated_in
from mpidoctor.cli.tell import tell
from mpidoctor.diagnose.judge import judge
from mpidoctor.errors import InputError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record import store
from mpidoctor.record.bundle import pack
from mpidoctor.record.diagnosis import Diagnosis
from mpidoctor.record.reports import ALIASES_ENDING
from mpidoctor.render.json_output import to_json
from mpidoctor.report.contents import Contents, contents_of
from mpidoctor.report.markdown import to_markdown
from mpidoctor.report.material import Material, bundle_of, case_of, collect
from mpidoctor.report.page.render import to_html
from mpidoctor.report.redaction.redact import redact
from mpidoctor.report.targets import ENDINGS, STANDARD_OUTPUT, refuse_clashes, write_target

EXAMPLES = """examples:
  mpidoctor report mpidoctor-1234 --html report.html --markdown ticket.md
  mpidoctor report job.out nodes --bundle for-support.tar.gz
  mpidoctor report job.out --works-with '--mca pml ob1' --hide my-project

With no file named, the Markdown goes to standard output. Names, addresses and
tokens are replaced; the originals go into FILE.aliases.json, which you keep.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--html", metavar="FILE", help="one page that works offline")
    add("--markdown", metavar="FILE", help="a ticket or list mail, under 150 KB")
    add("--bundle", metavar="FILE", help="an archive that explain reads elsewhere")
    names = parser.add_mutually_exclusive_group().add_argument
    names("--hide", action="append", default=[], metavar="WORD", help="one more name to replace")
    names("--no-redact", action="store_true", help="keep names, for your site's own support")
    add_evidence_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    if not any((arguments.html, arguments.markdown, arguments.bundle)):
        arguments.markdown = STANDARD_OUTPUT
    if arguments.bundle == STANDARD_OUTPUT and sys.stdout.isatty():
        raise InputError("a bundle is no text for a terminal; name a file")
    targets = {form: name for form in ENDINGS if (name := getattr(arguments, form))}
    paths, knowledge = paths_of(arguments), load_knowledge()
    files = [path for path in paths if path != STANDARD_OUTPUT]
    refuse_clashes(targets, files)
    stated = stated_in(arguments, knowledge)
    with progress_for(paths) as progress:
        material = collect(paths, arguments.job, knowledge, progress.say)
        refuse_clashes(targets, material.case.log.paths)
        stated.add_to(material.case)
        originals: dict[str, str] = {}
        if not arguments.no_redact:
            progress.say("replacing names")
            material, originals = redact(material, files, arguments.hide, knowledge)
        progress.say("writing")
        # Judged after the redaction, so that no sentence of ours can hold a name.
        contents = contents_of(material, knowledge)
        warnings: list[str] = []
        outputs = list(_outputs(arguments, material, contents, knowledge, warnings))
    for target, content in outputs:
        write_target(target, content)
        if target != STANDARD_OUTPUT:
            tell(f"wrote {target}")
    for warning in warnings:
        tell(f"warning: {warning}")
    _leave_originals(originals, targets)
    return 1 if contents.diagnosis.findings else 0


def _outputs(
    arguments: argparse.Namespace,
    material: Material,
    contents: Contents,
    knowledge: Knowledge,
    warnings: list[str],
) -> Iterator[tuple[str, bytes]]:
    if arguments.html:
        yield arguments.html, to_html(contents, material.has_aliases).encode()
    if arguments.markdown:
        yield arguments.markdown, to_markdown(contents, material.has_aliases).encode()
    if arguments.bundle:
        bundle = bundle_of(material)
        if _verdict(judge(case_of(bundle, knowledge), knowledge)) != _verdict(contents.diagnosis):
            warnings.append(
                "the bundle gives another verdict than the whole evidence, since a log was cut "
                "or a name is also a word in a message; send the Markdown with it"
            )
        yield arguments.bundle, pack(bundle)


def _verdict(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    return [(finding.cause, finding.confidence) for finding in diagnosis.findings]


def _leave_originals(originals: dict[str, str], targets: dict[str, str]) -> None:
    files = [target for target in targets.values() if target != STANDARD_OUTPUT]
    if originals and files:
        key = files[0] + ALIASES_ENDING
        store.write_file(Path(key), [f"{to_json(originals)}\n".encode()])
        tell(f"names are replaced; keep {key} to yourself, and read before you send")
    elif originals:
        tell("names are replaced; read before you send. --markdown FILE also saves the originals")
