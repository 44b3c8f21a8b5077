"""Replace what identifies people and sites with aliases, the same one every time."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator
from typing import Any, Callable

import msgspec

from mpidoctor.record.bundle import Bundle
from mpidoctor.report.names import Names

_MAIL = r"(?<![\w.+-])(?!mpiexec@)[\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b"
_SECRET = (
    r"(?P<label>(?<![\w-])[\w-]*(?i:token|secret|passw(?:or)?d|api_?key|access_?key|credential)s?"
    r"""["']?(?:=|: ?)["']?|--[\w-]*(?:token|secret|password) |\bBearer |://[^/\s:@]+:(?=\S+@))"""
    r"""(?P<value>(?!\(hidden\))[^\s"',;@]{4,})"""
)
_TOKEN = (
    r"\b(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_\w{20,}|sk-[\w-]{20,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]{0,8000}?-----END [A-Z ]*KEY-----"
)
_HEX = "[0-9a-fA-F]"
_UUID = rf"\b{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}\b"
_GUID = (
    rf"(?<![\w:]){_HEX}{{2}}(?::{_HEX}{{2}}){{5,19}}(?![\w:])"
    rf"|(?<![\w:]){_HEX}{{4}}(?::{_HEX}{{4}}){{3}}(?![\w:])"
)
_NAMED_GUID = rf"(?P<label>(?i:guid)\W{{1,12}})(?P<value>(?:0x)?{_HEX}{{16}})\b"
_IPV6 = rf"(?<![\w:])(?={_HEX}{{4}}:){_HEX}{{0,4}}(?::{_HEX}{{0,4}}){{2,7}}(?![\w:])"
# Four numbers are a version when a name or the word for it comes first.
_IPV4 = r"(?P<label>(?i:version|release|ofed|\bv|fw_ver|build)\W{0,3}|\w[-_]|(?<!/)/)?(?<![\d.])(?P<value>\d{1,3}(?:\.\d{1,3}){3})(?![\w-]|\.\d)"  # noqa: E501
_LONGEST_STEM_KEPT, _SHORT_NAME = 2, 3


class Redactor:
    def __init__(self, names: Names) -> None:
        # From what was written to its alias. It stays with the user.
        self.aliases: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        words = {name: self._alias("account", name) for name in sorted(names.accounts)}
        words.update({name: self._alias("user", name) for name in sorted(names.users)})
        domains = {name: self._alias("site", name, ".example") for name in sorted(names.domains)}
        stems = {}
        for short in sorted({host.partition(".")[0] for host in names.hosts}):
            stem = re.sub(r"\d+$", "", short)
            if stem == short:
                words[short] = self._alias("host", short)
            else:
                # The number stays, so that node sets still fold.
                alias = self._alias("host", stem, "-")
                if len(stem) > _LONGEST_STEM_KEPT:
                    stems[stem] = alias
                else:
                    words.update({short: alias + short[len(stem) :], f"{stem}[": f"{alias}["})
        self._steps: list[tuple[re.Pattern[str], Callable[[re.Match[str]], str]]] = [
            (re.compile(_TOKEN), lambda found: self._alias("token", found[0])),
            (
                re.compile(_SECRET),
                lambda found: found["label"] + self._alias("token", found["value"]),
            ),
            (re.compile(_MAIL), lambda found: self._alias("mail", found[0], "@example.org")),
            (re.compile(_UUID), self._uuid),
            (re.compile(_GUID), lambda found: self._alias("guid", found[0])),
            (
                re.compile(_NAMED_GUID),
                lambda found: found["label"] + self._alias("guid", found["value"]),
            ),
            (re.compile(_IPV6), lambda found: self._address("", found[0])),
            (re.compile(_IPV4), lambda found: self._address(found["label"] or "", found["value"])),
            (_any_of(domains, r"(?![\w-])"), lambda found: domains[found[0]]),
            (_any_of(stems, r"(?=\d|\[\d)"), lambda found: stems[found[0]]),
            # A host named vm must not take vm.max_map_count with it.
            (
                _any_of(words, r"(?:(?<=\[)|(?![A-Za-z0-9]|\.[a-z]+_))"),
                lambda found: words[found[0]],
            ),
        ]
        self._done: dict[str, str] = {}

    def text(self, text: str) -> str:
        if text not in self._done:
            redacted = text
            for pattern, replace in self._steps:
                redacted = pattern.sub(replace, redacted)
            self._done[text] = redacted
        return self._done[text]

    def _alias(self, kind: str, original: str, suffix: str = "") -> str:
        if original not in self.aliases:
            self._counts[kind] = self._counts.get(kind, 0) + 1
            self.aliases[original] = f"{kind}{self._counts[kind]}{suffix}"
        return self.aliases[original]

    def _address(self, label: str, text: str) -> str:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return label + text
        if label or address.is_loopback or address.is_unspecified:
            return label + text
        return self._alias("address", text)

    def _uuid(self, found: re.Match[str]) -> str:
        """psm3 takes its Q_Key from a UUID, so the digit that decides the verdict stays."""
        if found[0] not in self.aliases:
            digit = "8" if int(found[0][6], 16) >= 8 else "0"
            self.aliases[found[0]] = f"000000{digit}0-0000-0000-0000-{len(self.aliases):012x}"
        return self.aliases[found[0]]


def _any_of(names: dict[str, str], after: str) -> re.Pattern[str]:
    # A name as short as "vm" counts only by itself, or process_vm_readv would lose it.
    forms = (
        rf"(?<!_){re.escape(name)}(?!_)" if len(name) <= _SHORT_NAME else re.escape(name)
        for name in sorted(names, key=len, reverse=True)
    )
    longest_first = "|".join(forms) or "(?!)"
    # Not after a lone dash, where it is an option such as -n1.
    return re.compile(rf"(?<![A-Za-z0-9])(?<!\s-)(?:{longest_first}){after}")


def redact(bundle: Bundle) -> tuple[Bundle, dict[str, str]]:
    redactor = Redactor(Names(bundle.records, set(_texts(bundle))))
    return _changed(bundle, redactor.text), redactor.aliases


def _texts(value: Any) -> Iterator[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    _changed(value, note)
    return iter(found)


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with every string changed, but not the names of a record's fields."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: _changed(getattr(value, name), change) for name in value.__struct_fields__}
        return type(value)(**fields)
    if isinstance(value, dict):
        return {_changed(key, change): _changed(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(_changed(item, change) for item in value)
    return value
