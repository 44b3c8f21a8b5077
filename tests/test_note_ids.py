"""docs/notes.md lists every id that the code or the knowledge can give a note, and no other."""

import ast
import importlib
import re

from mpidoctor.knowledge.loader import load_knowledge
from tests.support import ROOT

SOURCE = ROOT / "src"
MAKERS = {"note", "Note", "_note"}


def id_expressions(function):
    """Yield the first argument of each call that makes a note, and each `note_id=`."""
    for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", getattr(call.func, "attr", None))
        # One without text only stands in for a note, and is never told.
        if name in MAKERS and not ast.unparse(call).endswith(", '')"):
            yield from call.args[:1]
        yield from (each.value for each in call.keywords if each.arg == "note_id")


def strings_in(expression, function, module):
    """Yield its possible values, through `or`, `if`, local variables and constants."""
    if isinstance(expression, ast.Constant) and expression.value:
        yield expression.value
    elif isinstance(expression, ast.BoolOp):
        for part in expression.values:
            yield from strings_in(part, function, module)
    elif isinstance(expression, ast.IfExp):
        for part in (expression.body, expression.orelse):
            yield from strings_in(part, function, module)
    elif isinstance(expression, ast.Name) and expression.id.isupper():
        yield getattr(importlib.import_module(module), expression.id)
    elif isinstance(expression, ast.Name):
        for node in ast.walk(function):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == expression.id:
                yield from strings_in(node.value, function, module)


def ids_in_the_code():
    for path in SOURCE.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        if "ote(" not in text and "note_id=" not in text:
            continue
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        for function in ast.walk(ast.parse(text)):
            if isinstance(function, ast.FunctionDef):
                for expression in id_expressions(function):
                    yield from strings_in(expression, function, module)


def ids_in_the_knowledge():
    knowledge = load_knowledge()
    outcomes = [outcome for call in knowledge.calls.values() for outcome in call.outcome]
    return {each.note for each in (*knowledge.signatures.values(), *outcomes) if each.note}


def test_the_page_of_notes_lists_each_id_once():
    page = (ROOT / "docs" / "notes.md").read_text(encoding="utf-8")
    listed = re.findall(r"^\| `([\w-]+)` \|", page, re.MULTILINE)
    ids = {*ids_in_the_code(), *ids_in_the_knowledge()} - load_knowledge().causes.keys()
    rows = "\n".join(f"| `{name}` | WHAT IT SAYS |" for name in sorted(ids - set(listed)))
    assert not rows, f"add to the fitting table of docs/notes.md:\n{rows}"
    assert not set(listed) - ids, "remove these from docs/notes.md, since nothing gives them"
    assert len(listed) == len(set(listed))
