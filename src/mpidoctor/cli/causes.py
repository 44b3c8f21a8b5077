from __future__ import annotations

import argparse
import sys

from mpidoctor.errors import InputError, KnowledgeError
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.knowledge.schema import Cause, Knowledge
from mpidoctor.logs.verify import sample_problems
from mpidoctor.render.causes import cause_document, show_cause, show_index
from mpidoctor.render.json_output import to_json
from mpidoctor.render.terminal import Screen

EXAMPLES = """examples:
  mpidoctor causes
  mpidoctor causes memlock-limit
  MPIDOCTOR_KNOWLEDGE=/opt/site/mpidoctor mpidoctor causes --verify
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("id", nargs="?", metavar="ID", help="the cause to describe")
    subject.add_argument("--facts", action="store_true", help="list what --fact can state")
    subject.add_argument(
        "--verify", action="store_true", help="check every signature against its samples"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def run(arguments: argparse.Namespace) -> int:
    knowledge = load_knowledge()
    screen = Screen(sys.stdout)
    document: dict[str, object]
    if arguments.verify:
        if problems := list(sample_problems(knowledge)):
            raise KnowledgeError("\n".join(problems))
        document = {"signatures": len(knowledge.signatures)}
        screen.line(f"All {len(knowledge.signatures)} signatures match their samples.")
    elif arguments.facts:
        document = {"facts": list(knowledge.facts.values())}
        show_index(screen, {fact.id: fact.meaning for fact in knowledge.facts.values()})
    elif arguments.id is not None:
        cause = _find(arguments.id, knowledge)
        document = {"causes": [cause_document(cause, knowledge)]}
        show_cause(screen, cause, knowledge)
    else:
        causes = knowledge.causes.values()
        document = {"causes": [cause_document(cause, knowledge) for cause in causes]}
        show_index(screen, {cause.id: cause.title for cause in causes})
    if arguments.json:
        print(to_json({"schema": 1, **document}))
    else:
        screen.show()
    return 0


def _find(cause_id: str, knowledge: Knowledge) -> Cause:
    if cause_id not in knowledge.causes:
        import difflib

        close = [name for name in knowledge.causes if cause_id.lower() in name]
        close = close or difflib.get_close_matches(cause_id, knowledge.causes, n=1)
        hint = (
            f"did you mean {' or '.join(close[:4])}?" if close else "'mpidoctor causes' lists them"
        )
        raise InputError(f"no cause is named {cause_id!r}; {hint}")
    return knowledge.causes[cause_id]
