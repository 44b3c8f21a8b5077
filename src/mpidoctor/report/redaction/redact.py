"""Go through every text of a report's material: once to learn the names, once to replace them."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import msgspec

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.record.node import NodeReport
from mpidoctor.record.watch import Start, Usage
from mpidoctor.report.material import Material
from mpidoctor.report.redaction.addresses import Addresses
from mpidoctor.report.redaction.aliases import Aliases
from mpidoctor.report.redaction.names import CHOSEN, Names
from mpidoctor.report.redaction.renaming import Renaming
from mpidoctor.report.redaction.secrets import Secrets, names_a_secret
from mpidoctor.report.redaction.vocabulary import Vocabulary

_HOST_FIELDS = {"host", "hosts", "node", "nodes", "silent_nodes"}
# Fields that hold our own words, ids and versions. Any other is redacted.
_OURS = {
    *("signature", "call", "errno", "facts", "id", "verb", "mpidoctor", "started", "launcher"),
    *("kind", "origin", "product", "pmi", "version", "launcher_version", "firmware", "steps"),
    *(
        "limits",
        "container_limits",
        "sysctl",
        "memory",
        "capabilities",
        "objects",
        "rdma_objects",
        "arguments",
    ),
    *("outcome", "proven", "costs", "certainty", "lasting_cures", "scale", "stopped_for"),
}


class Visitor(NamedTuple):
    text: Callable[[str], str]
    host: Callable[[str], str]
    # For the value of a setting whose name suggests a secret.
    secret: Callable[[str], str]


def redact(
    material: Material, paths: list[str], chosen: list[str], knowledge: Knowledge
) -> tuple[Material, dict[str, str]]:
    """A copy with aliases, and what each stands for. `chosen` are further names to hide."""
    material.case.log.paths.clear()  # No report shows them.
    texts = {path: path for path in map(os.path.abspath, paths)}
    hosts: dict[str, str] = {}
    values: dict[str, str] = {}
    _visit(material, Visitor(*(_noting(kept) for kept in (texts, hosts, values))))
    for record in material.case.records:
        _noting(texts)(" ".join(record.manifest.submission.command))
    all_text = "\n".join(dict.fromkeys(line for text in texts for line in text.split("\n")))

    vocabulary = Vocabulary(knowledge)
    names = Names(vocabulary.has_word)
    for name in chosen:
        names.add(CHOSEN, name)
    for host in hosts:
        names.add_hosts(host)
    names.add_people(paths)
    names.learn(all_text)
    aliases = Aliases(set(names.found))
    secrets = Secrets(aliases, vocabulary.has_word)
    secrets.learn(all_text)
    for value in values:
        secrets.learn_value(value)
    addresses = Addresses(aliases, vocabulary.advised_values)
    renaming = Renaming(names, aliases, vocabulary)
    visitor = Visitor(
        cache(lambda text: renaming.hidden(addresses.hidden(secrets.hidden(text)))),
        cache(lambda name: renaming.hidden_host(addresses.hidden(name))),
        secrets.alias,
    )
    return _visit(material, visitor), aliases.originals()


def _noting(kept: dict[str, str]) -> Callable[[str], str]:
    return lambda text: kept.setdefault(text, text)


def _visit(value: Any, visitor: Visitor, change: Callable[[str], str] | None = None) -> Any:
    """A copy in which the visitor has changed every text."""
    if isinstance(value, str):
        return (change or visitor.text)(value)
    if isinstance(value, (list, tuple, set)):
        if isinstance(value, list) and value and isinstance(value[0], Usage):
            return value  # Most of a record, and only numbers.
        items = sorted(value) if isinstance(value, set) else value
        return type(value)(_visit(item, visitor, change) for item in items)
    if isinstance(value, dict):
        return {
            _visit(key, visitor, change): _visit(item, visitor, _for_value_of(key, visitor))
            for key, item in value.items()
        }
    if isinstance(value, msgspec.Struct):
        fields = {
            name: _visit(getattr(value, name), visitor, _for_field(value, name, visitor))
            for name in value.__struct_fields__
            if name not in _OURS
        }
        return msgspec.structs.replace(value, **fields)
    return value


def _for_value_of(key: object, visitor: Visitor) -> Callable[[str], str] | None:
    return visitor.secret if isinstance(key, str) and names_a_secret(key) else None


def _for_field(owner: object, name: str, visitor: Visitor) -> Callable[[str], str] | None:
    is_nodes_name = name == "name" and isinstance(owner, (NodeReport, Start))
    return visitor.host if is_nodes_name or name in _HOST_FIELDS else None
