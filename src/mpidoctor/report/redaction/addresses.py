"""IP and hardware addresses, GUIDs and UUIDs. Version numbers and pointers look like them."""

from __future__ import annotations

import ipaddress
import re

from mpidoctor.report.redaction.aliases import Aliases

_HEX = "[0-9a-fA-F]"
_UUID = re.compile(rf"(?<!{_HEX}){_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}(?!{_HEX})")
_GROUPED_GUID = re.compile(
    rf"(?<![0-9A-Za-z])(?:{_HEX}{{2}}(?:(?::{_HEX}{{2}}){{5,19}}|(?:-{_HEX}{{2}}){{5}})"
    rf"|(?<!{_HEX}{{4}}:){_HEX}{{4}}(?::{_HEX}{{4}}){{3}}(?!:{_HEX}{{4}})"
    rf"|enx{_HEX}{{12}})(?![0-9A-Za-z])"
)
_NAMED_GUID = re.compile(rf"(?i:guid)\W{{1,40}}(?:0x)?({_HEX}{{16}})\b")
_SIXTEEN_DIGITS = re.compile(rf"(?<![0-9A-Za-z])(?:0x)?({_HEX}{{16}})(?![0-9A-Za-z])")
# The makers' fourth byte, in a number that is no pointer and no set of flags.
_GUID_LIKE = re.compile(r"(?!0000|[7f]fff|\d*$|.*00000).{6}(?:0[123]|ff)")
_IPV6 = re.compile(
    rf"(?<![0-9A-Za-z.])(?:(?:[23fF]{_HEX}{{3}}|0000)(?=:)|:(?=:ffff:))(?::{_HEX}{{0,4}}){{2,7}}"
    r"(?![0-9A-Za-z]|\.\d)"
)
_IPV4 = re.compile(r"(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)")
_SAYS_VERSION = re.compile(
    r"(?:version|release|\bv|[\W_]ver|\bfw|firmware|driver|build|ofed(?:_linux)?|ucx|fabric|mpich"
    r"|mvapich2?|pmix|slurm|pbs|lsf[ a-z]*|cuda|cudnn|nccl|rocm|hpc-?x|gcc|intel|cce|cray|\.so)"
    r"\W{0,4}$|\w[=<>~]=$|mpi[/-]$|[a-z]-[a-z]+-$",
    re.IGNORECASE,
)
_SAYS_ADDRESS = re.compile(
    r"(?:\bip(?:v4)?|addr\w*|inet|host\w*|peer|server|gateway|dns|ssh|ping|reach|connect\w*(?: to)?"
    r"|\b(?:ib|eth)\d)[\W_]{0,4}$|(?://|@|ffff:)$",
    re.IGNORECASE,
)
_PORT_OR_MASK = re.compile(r":\d|/\d\d?\b(?!\.)|@| port ")
_PART_OF_A_NAME = re.compile(r"(?:\w[-_/]|[A-Za-z])$")
_AFTER_A_NAME = re.compile(r"\b(?!(?:from|to|at|on|is|via|with|and|or|by|of)\b)[A-Za-z][\w-]* $")
_REACH = 24
# Versions mostly begin with a small number, and a cluster's addresses hardly ever do.
_SURELY_SMALL, _SMALL = 10, 40


class Addresses:
    def __init__(self, aliases: Aliases, kept: set[str]) -> None:
        self._aliases, self._kept = aliases, kept
        self._guids: set[str] = set()
        # What the nodes themselves gave as addresses is no version, whatever it looks like.
        self.known: set[str] = set()

    def learn(self, text: str) -> None:
        """A GUID is known again where it stands as a bare number."""
        self._guids.update(map(_digits, _GROUPED_GUID.findall(text) + _NAMED_GUID.findall(text)))

    def hidden(self, text: str) -> str:
        text = _UUID.sub(self._uuid, text)
        text = _GROUPED_GUID.sub(lambda found: self._guid(found[0]), text)
        text = _SIXTEEN_DIGITS.sub(self._bare_guid, text)
        return _IPV4.sub(self._ipv4, _IPV6.sub(self._ipv6, text))

    def _uuid(self, found: re.Match[str]) -> str:
        """psm3 takes its Q_Key from a UUID, so the digit that decides the verdict stays."""
        if found[0] in self._kept:
            return found[0]
        digit = "8" if int(found[0][6], 16) >= 8 else "0"
        form = f"000000{digit}0-0000-0000-0000-{{:012x}}"
        return self._aliases.of("uuid", found[0], found[0].lower(), form)

    def _guid(self, text: str) -> str:
        return self._aliases.of("guid", text, _digits(text)) if _digits(text).strip("0") else text

    def _bare_guid(self, found: re.Match[str]) -> str:
        digits = found[1].lower()
        return (
            self._guid(found[0]) if digits in self._guids or _GUID_LIKE.match(digits) else found[0]
        )

    def _ipv6(self, found: re.Match[str]) -> str:
        text = found[0] if found[0].endswith("::") else found[0].removesuffix(":")
        # libfabric's log lines begin with a process id and two colons.
        if found.string.endswith("libfabric:", 0, found.start()) or text.lower() == "fe80::":
            return found[0]
        return self._address(text) + found[0][len(text) :]

    def _ipv4(self, found: re.Match[str]) -> str:
        if found[0] in self.known:
            return self._address(found[0])
        before = found.string[max(0, found.start() - _REACH) : found.start()].rpartition("\n")[2]
        if _PORT_OR_MASK.match(found.string, found.end()) or _SAYS_ADDRESS.search(before):
            return self._address(found[0])
        is_private = found[0].startswith(("10.", "172.", "192.168."))
        first = int(found[0].partition(".")[0])
        is_small = first < (_SMALL if _AFTER_A_NAME.search(before) else _SURELY_SMALL)
        may_be_version = not is_private and (is_small or _PART_OF_A_NAME.search(before))
        is_version = may_be_version or _SAYS_VERSION.search(before)
        return found[0] if is_version else self._address(found[0])

    def _address(self, text: str) -> str:
        try:
            address = ipaddress.ip_address(text)
        except ValueError:
            return text
        if address.is_loopback or address.is_unspecified or text.startswith("255."):
            return text
        return self._aliases.of("address", text, str(address))


def _digits(guid: str) -> str:
    return re.sub(r"^(?:0x|enx)|[:-]", "", guid.lower())
