"""Checks that types alone cannot make: references, patterns, conditions and sums."""

from __future__ import annotations

import re
import string
from collections.abc import Container, Iterable, Iterator

from mpidoctor.knowledge import conditions, schema, values
from mpidoctor.knowledge.errnos import ERRNOS, errno_name
from mpidoctor.knowledge.launchers import Launcher, with_inherited_options
from mpidoctor.knowledge.patterns import compile_pattern, signature_pattern
from mpidoctor.knowledge.schema import Knowledge


def problems(entry: schema.Entry | Launcher, knowledge: Knowledge) -> list[str]:
    try:
        return list(_problems(entry, knowledge))
    except re.error as error:
        return [f"bad pattern: {error}"]
    except ValueError as error:
        return [str(error)]


def _problems(entry: schema.Entry | Launcher, knowledge: Knowledge) -> Iterator[str]:
    yield from _conditions(getattr(entry, "when", []), knowledge)
    yield from _conditions(getattr(entry, "unless", []), knowledge)
    if isinstance(entry, schema.Signature):
        yield from _signature(entry, knowledge)
    elif isinstance(entry, schema.Cause):
        yield from _unknown("cause", entry.behind, knowledge.causes)
        yield from _remedies(entry.remedy, knowledge)
    elif isinstance(entry, schema.RemedyGroup):
        yield from _remedies(entry.remedy, knowledge)
    elif isinstance(entry, schema.Companion):
        re.compile(entry.value)
    elif isinstance(entry, schema.Sentence):
        _placeholders(entry.text)
    elif isinstance(entry, schema.Call):
        yield from _unknown("call", entry.becomes, knowledge.calls)
        yield from _unknown("operation", entry.operations, knowledge.operations)
        yield from _unknown("object", entry.objects, knowledge.objects)
        for pattern in entry.becomes.values():
            compile_pattern(pattern)
        for outcome in entry.outcome:
            compile_pattern(outcome.context or "")
            yield from _unknown("errno", outcome.errno, ERRNOS)
            yield from _unknown("trouble", outcome.trouble, knowledge.troubles)
            yield from _verdict(outcome, knowledge)
    elif isinstance(entry, schema.Term):
        yield from (
            f"{word!r} has no letter" for word in entry.words if not re.search("[A-Za-z]", word)
        )
    elif isinstance(entry, schema.Trouble):
        yield from _unknown("errno", entry.errnos, ERRNOS)
        if compile_pattern(entry.pattern).fullmatch(""):
            yield "its pattern matches an empty text"
    elif isinstance(entry, schema.Rule):
        named = [*entry.weigh, *entry.suggest, *entry.rules_out]
        yield from _unknown("cause", named, knowledge.causes)
        yield from _unknown("fact", _placeholders(entry.why), knowledge.facts)
    elif isinstance(entry, schema.Experiment):
        yield from _unknown("cause", entry.cures, knowledge.causes)
    elif isinstance(entry, schema.Component):
        others = entry.implies + entry.goes_with + entry.usually
        yield from _unknown("component", others, knowledge.components)
        yield from _conditions(entry.bounds, knowledge)
        re.compile(entry.named_by or "")
    elif isinstance(entry, Launcher):
        yield from _launcher(entry, knowledge)


def _remedies(remedies: list[schema.Remedy], knowledge: Knowledge) -> Iterator[str]:
    for remedy in remedies:
        yield from _conditions(remedy.when + remedy.first_if, knowledge)
        re.compile(remedy.clue or "")
        if remedy.needs_clue and not remedy.clue:
            yield "a remedy has needs_clue and no clue"


def _launcher(launcher: Launcher, knowledge: Knowledge) -> Iterator[str]:
    options = with_inherited_options(launcher, knowledge.launchers).options
    names = options.names()
    if not (launcher.answers and launcher.ask and launcher.rank_variable):
        yield "answers, ask and rank_variable cannot be empty"
    if "" in (*names, *launcher.names, *launcher.contents):
        yield "a name is blank"
    named = [
        *options.synonyms.values(),
        *options.telltale,
        *options.ranks,
        *options.repeats_ranks,
        *options.hosts,
        *options.host_file,
        *options.hides_program,
        *options.redirects,
        *options.sets,
        *options.stands_for,
    ]
    yield from _unknown("option", named, names)
    for name in dict.fromkeys(names):
        if name.startswith("-"):
            yield f"write the option {name!r} without its dashes"
        if names.count(name) > 1:
            yield f"the option {name!r} is listed twice"
    for pattern in options.redirects.values():
        re.compile(pattern)
    for product, pattern in launcher.answers.items():
        if "version" not in re.compile(pattern).groupindex:
            yield f"the answer of {product} needs the group 'version'"


def _signature(signature: schema.Signature, knowledge: Knowledge) -> Iterator[str]:
    groups = signature_pattern(signature).groupindex
    yield from _verdict(signature, knowledge)
    yield from _unknown("component", signature.uses or [], knowledge.components)
    yield from _unknown("signature", signature.overrides, knowledge.signatures)
    yield from _unknown("fact", signature.facts, knowledge.facts)
    for template in signature.facts.values():
        yield from _unknown("group", _placeholders(template), groups)
    if signature.call:
        yield from _unknown("call", [signature.call], knowledge.calls)
    if signature.errno and not errno_name(signature.errno):
        yield f"unknown errno {signature.errno!r}"
    if signature.role != "clue" and not signature.meaning:
        yield "it needs a meaning"
    if signature.role in ("fault", "hint", "warning", "cure") and not (
        signature.causes or signature.call
    ):
        yield f"a {signature.role} needs causes or a call"
    if any(not literal.strip() for literal in schema.each(signature.literal)):
        yield "a literal is blank"


def _verdict(entry: schema.Signature | schema.Outcome, knowledge: Knowledge) -> Iterator[str]:
    yield from _unknown("cause", [*entry.causes, *entry.rules_out], knowledge.causes)
    if sum(entry.causes.values()) > 1.001:
        yield "the probabilities of its causes add up to more than 1"
    if entry.role in ("other", "harmless") and not entry.note:
        yield f"the role {entry.role} needs a note"


def _conditions(when: list[str], knowledge: Knowledge) -> Iterator[str]:
    for term in (term for condition in when for term in conditions.parse(condition)):
        operand = term.operand or ""
        if term.test == "uses":
            yield from _unknown("component", [term.name], knowledge.components)
        elif term.test == "seen":
            yield from _unknown("signature", [term.name], knowledge.signatures)
        elif term.test == "set":
            re.compile(operand)
        elif term.name not in knowledge.facts:
            yield f"unknown fact {term.name!r}"
        elif operand not in knowledge.facts:
            kind = knowledge.facts[term.name].kind
            if values.normalise(kind, operand) is None:
                yield f"{operand!r} is not a {kind}"


def _placeholders(template: str) -> list[str]:
    return [name for _, name, _, _ in string.Formatter().parse(template) if name is not None]


def _unknown(what: str, names: Iterable[str], known: Container[str]) -> Iterator[str]:
    return (f"unknown {what} {name!r}" for name in names if name not in known)
