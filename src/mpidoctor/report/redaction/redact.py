"""Go through every text of a report's material: once to learn the names, once to replace them."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

import msgspec

from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.probe.hiding import hidden_words
from mpidoctor.probe.records.node import Limit, NodeReport
from mpidoctor.probe.records.watch import Cores, Start, Usage
from mpidoctor.record.case import Case
from mpidoctor.record.store import identity
from mpidoctor.report.material import Material
from mpidoctor.report.redaction.addresses import Addresses
from mpidoctor.report.redaction.aliases import Aliases
from mpidoctor.report.redaction.names import Names
from mpidoctor.report.redaction.places import CHOSEN
from mpidoctor.report.redaction.renaming import Renaming
from mpidoctor.report.redaction.secrets import Secrets, names_a_secret
from mpidoctor.report.redaction.vocabulary import Vocabulary

_ALIAS = re.compile(r"(?:anon|account|folder|host|site|name|mail)\d*(?:-.*|\.example)?")
_HOST_FIELDS = {"host", "hosts", "node", "nodes", "silent_nodes", "tester", "peer"}
# Fields that hold our own words, ids and versions. Any other is redacted.
_OUR_FIELDS = """signature call errno facts id verb mpidoctor started launcher kind origin product
pmi version launcher_version firmware steps limits container_limits sysctl memory capabilities
objects rdma_objects arguments outcome proven costs certainty lasting_cures scale stopped_for
stage component states no_stack signs wchan"""
_OURS = frozenset(_OUR_FIELDS.split())


class Visitor(NamedTuple):
    text: Callable[[str], str]
    host: Callable[[str], str]
    # For the value of a setting whose name suggests a secret.
    secret: Callable[[str], str]


def redact(
    material: Material, paths: list[str], chosen: list[str], knowledge: Knowledge
) -> tuple[Material, dict[str, str]]:
    """A copy with aliases, and what each stands for. `chosen` are further names to hide."""
    vocabulary = Vocabulary(knowledge)
    names = Names(vocabulary.has_word)
    for name in chosen:
        names.add(CHOSEN, name)
    _take_identities(material.case, paths, names)
    _hide_in_commands(material.case)
    text, hosts, secret_values = _texts_in(material, paths)
    for host in hosts:
        names.add_hosts(host)
    names.learn(text)
    aliases = Aliases({re.sub(r"(?<=\d)-.*", "", name) for name in (*names.found, *names.local)})
    if material.has_aliases:
        # They stay, so that the sender's list of originals still fits.
        names.forget(_ALIAS)
    secrets = Secrets(aliases, vocabulary.has_word)
    secrets.learn(text)
    for value in secret_values:
        secrets.learn_value(value)
    addresses = Addresses(aliases, vocabulary.advised_values)
    addresses.learn(text)
    addresses.known.update(_addresses_of_nodes(material.case))
    renaming = Renaming(names, aliases, vocabulary)
    visitor = Visitor(
        cache(lambda text: renaming.hidden(addresses.hidden(secrets.hidden(text)))),
        cache(lambda name: renaming.hidden_host(addresses.hidden(name))),
        secrets.alias,
    )
    return msgspec.structs.replace(_visit(material, visitor), has_aliases=True), aliases.originals()


def _take_identities(case: Case, paths: list[str], names: Names) -> None:
    """Whose evidence it is. No report shows that, so it leaves the case."""
    for manifest in (record.manifest for record in case.records):
        names.add_identity(manifest.identity)
        manifest.identity = {}
    case.log.paths.clear()
    names.add_identity(identity())
    names.add_owners(paths)
    names.add_hosts(os.uname().nodename)


def _addresses_of_nodes(case: Case) -> Iterator[str]:
    for node in (node for record in case.records for node in record.paths):
        yield from (each.address for each in node.interfaces)
        yield from (each.address for each in node.dials)
        yield from (address for found in node.addresses.values() for address in found)
        ports = node.rdma.ports if node.rdma else []
        yield from (gid.address.removeprefix("::ffff:") for port in ports for gid in port.gids)


def _hide_in_commands(case: Case) -> None:
    """Earlier releases recorded more, and one word can mark the next as a secret."""
    for manifest in (record.manifest for record in case.records):
        command = hidden_words(manifest.submission.command)
        manifest.submission = msgspec.structs.replace(manifest.submission, command=command)


def _texts_in(material: Material, paths: list[str]) -> tuple[str, list[str], list[str]]:
    """Each different line once; the names of hosts; the values of secret settings."""
    commands = (" ".join(each.manifest.submission.command) for each in material.case.records)
    texts = {text: text for text in (*map(os.path.abspath, paths), *commands)}
    hosts: dict[str, str] = {}
    values: dict[str, str] = {}
    _visit(material, Visitor(_noting(texts), _noting(hosts), _noting(values)))
    lines = dict.fromkeys(line for text in texts for line in text.split("\n"))
    return "\n".join(lines), list(hosts), list(values)


def _noting(kept: dict[str, str]) -> Callable[[str], str]:
    return lambda text: kept.setdefault(text, text)


def _visit(value: Any, visitor: Visitor, change: Callable[[str], str] | None = None) -> Any:
    """A copy in which the visitor has changed every text."""
    if isinstance(value, str):
        return (change or visitor.text)(value)
    if value is None or isinstance(value, (int, float, Limit, Usage, Cores)):
        return value
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        named: Any = value
        return named._replace(**_visit_fields(value, named._fields, visitor))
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
        changed = _visit_fields(value, value.__struct_fields__, visitor)
        return msgspec.structs.replace(value, **changed)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        return dataclasses.replace(value, **_visit_fields(value, names, visitor))
    # Passing it on would publish whatever names it holds.
    raise TypeError(f"cannot redact a {type(value).__name__}")


def _visit_fields(owner: object, names: Iterable[str], visitor: Visitor) -> dict[str, Any]:
    return {
        name: _visit(getattr(owner, name), visitor, _for_field(owner, name, visitor))
        for name in names
        if name not in _OURS
    }


def _for_value_of(key: object, visitor: Visitor) -> Callable[[str], str] | None:
    if isinstance(key, str) and key.startswith("SLURM_") and "NODELIST" in key:
        return visitor.host
    return visitor.secret if isinstance(key, str) and names_a_secret(key) else None


def _for_field(owner: object, name: str, visitor: Visitor) -> Callable[[str], str] | None:
    is_nodes_name = name == "name" and isinstance(owner, (NodeReport, Start))
    return visitor.host if is_nodes_name or name in _HOST_FIELDS else None
