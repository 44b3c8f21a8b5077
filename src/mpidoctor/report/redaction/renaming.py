"""Put aliases in the place of names, without spoiling a message that has the same word."""

from __future__ import annotations

import re
from functools import cache, partial

from mpidoctor.report.redaction.aliases import Aliases
from mpidoctor.report.redaction.any_of import any_of
from mpidoctor.report.redaction.folders import with_levels_changed
from mpidoctor.report.redaction.names import Names
from mpidoctor.report.redaction.places import CHOSEN, FOLDER, HOST, MAIL, PLACES, SITE, USER
from mpidoctor.report.redaction.vocabulary import Vocabulary

# The numbers of a name such as nid0042, gpu-3-12 or x1000c0s2b0n1.
_NUMBERING = r"\d{1,12}(?:(?:[-_][a-z]{0,2}|[a-z]{1,2})\d{1,12}){0,6}?"
_INTERFACE = r"(?:-?(?:ib|eth|opa|hsn|i|e)\d?)?"
_NUMBERED = re.compile(rf"(.*?[a-z])([-_]?)({_NUMBERING}){_INTERFACE}")
# Clouds name a host after its address, and containers after their id.
_TELLING_NUMBERS = re.compile(r"(?:\d+-){3}\d+$|^[0-9a-f]{12}$")
_SHORTEST_WORD, _SHORTEST_PART = 3, 5
_TELL_NOTHING = ("root", "localhost", "nobody", "unknown")


class Renaming:
    """A name goes wherever it stands, if it is unlike any known word. A short one goes where it
    is a whole word. A known word, such as a user "test" or a host "vm", goes only from the places
    in which names stand. Hosts keep their numbers, so that node sets still fold.
    """

    def __init__(self, names: Names, aliases: Aliases, vocabulary: Vocabulary) -> None:
        self._aliases, self._homes = aliases, names.homes
        self._names = {k: v for k, v in names.found.items() if k not in _TELL_NOTHING}
        # The stems that are known words, such as "node", with the shapes of their numbers.
        self._numbered: dict[str, set[str]] = {}
        self._cut_to_stems(vocabulary, names.programs)
        local = {name: each for name, each in names.local.items() if name not in self._names}
        self._names.update(local)
        parts_of_words, words, plain = [], [], []
        for name, (kind, _) in self._names.items():
            is_common = len(name) < _SHORTEST_WORD or vocabulary.has_word(name) or name.isdecimal()
            is_common = is_common or (kind == HOST and name in names.programs)
            if kind != CHOSEN and (is_common or name in local):
                plain.append(name)
            elif (
                kind == FOLDER
                or len(name) < _SHORTEST_PART
                or vocabulary.has_part(name)
                or _is_hex(name)
            ):
                words.append(name)
            else:
                parts_of_words.append(name)
        self._anywhere = re.compile(
            rf"{any_of(parts_of_words)}|(?<![a-z\d]){any_of(words)}(?![a-z]|\d+[a-f]{{2}})",
            re.IGNORECASE,
        )
        self._plain = re.compile(rf"(?<![\w-]){any_of(plain)}(?![\w-])", re.IGNORECASE)
        self._plain_names = set(plain)
        self._placed = cache(self._in_their_places)
        # Not after a lone dash, where it is an option such as -n1.
        self._stems = re.compile(
            rf"(?<![a-z\d])(?<!\s-)({any_of(self._numbered)})(?=({_NUMBERING}){_INTERFACE}"
            rf"(?![a-z\d\[]|[-_]\d)|(?:{_NUMBERING}[-_]?[a-z]{{0,2}})?\[\d)",
            re.IGNORECASE,
        )
        self._home = re.compile(rf"{any_of(self._homes)}(?![\w-])")

    def _cut_to_stems(self, vocabulary: Vocabulary, programs: set[str]) -> None:
        for name, (kind, written) in list(self._names.items()):
            parts = _NUMBERED.fullmatch(name) if kind == HOST else None
            if not parts or _TELLING_NUMBERS.search(name) or vocabulary.has_word(name):
                continue
            del self._names[name]
            stem = parts[1]
            if len(stem) < _SHORTEST_WORD or vocabulary.has_word(stem) or stem in programs:
                shapes = self._numbered.setdefault(stem + parts[2], set())
                shapes.add(_shape(written[: len(stem)], parts[3], parts[3].startswith("0")))
            elif self._names.get(stem, (FOLDER,))[0] == FOLDER:
                self._names[stem] = (HOST, stem)

    def hidden(self, text: str) -> str:
        text = self._home.sub(self._home_alias, text)
        text = MAIL.sub(self._mail, text) if "@" in text else text
        if self._plain.search(text):
            text = "\n".join(map(self._placed, text.split("\n")))
        return self._stems.sub(self._stem, self._anywhere.sub(self._alias, text))

    def hidden_host(self, name: str) -> str:
        """For a text that is nothing but the names of hosts."""
        return self.hidden(self._plain.sub(self._alias, name))

    def _alias(self, found: re.Match[str]) -> str:
        kind, original = self._names.get(found[0].lower(), (CHOSEN, found[0]))
        form = "site{}.example" if kind == SITE and "." in original else ""
        alias = self._aliases.of(kind, original, original.lower(), form)
        number_follows = re.match(r"\[?\d", found.string[found.end() : found.end() + 2])
        return f"{alias}-" if number_follows else alias

    def _stem(self, found: re.Match[str]) -> str:
        """Beside node01, node07 is a host, and node0 is something else."""
        stem = found[1].lower()
        shapes = (_shape(found[1].rstrip("-_"), found[2] or "", pads) for pads in (True, False))
        if found[2] and self._numbered.get(stem, set()).isdisjoint(shapes):
            return found[0]
        return self._aliases.of(HOST, stem) + "-"

    def _in_their_places(self, line: str) -> str:
        if not self._plain.search(line):
            return line
        line = with_levels_changed(line, self._level) + "\n"
        for place in PLACES:
            line = place.pattern.sub(partial(self._in_group, place.kind), line)
        return line[:-1]

    def _level(self, level: str) -> str:
        if level.lower() not in self._plain_names:
            return level
        return self._plain.sub(partial(self._alias_at, FOLDER), level)

    def _in_group(self, kind: str, found: re.Match[str]) -> str:
        start, end = (place - found.start() for place in found.span(1))
        renamed = self._plain.sub(partial(self._alias_at, kind), found[1])
        return found[0][:start] + renamed + found[0][end:]

    def _alias_at(self, kind: str, found: re.Match[str]) -> str:
        """Return the alias if such a name stands there: /scratch/data is not the host data."""
        is_host = self._names.get(found[0].lower(), (kind,))[0] == HOST
        return self._alias(found) if is_host == (kind == HOST) or kind == SITE else found[0]

    def _home_alias(self, found: re.Match[str]) -> str:
        user = self._homes[found[0]]
        return f"/home/{self._aliases.of(USER, user, user.lower())}"

    def _mail(self, found: re.Match[str]) -> str:
        if found[1] == "site.example":
            return found[0]
        return self._aliases.of("mail", found[0], found[0].lower(), "mail{}@site.example")


def _shape(stem: str, numbering: str, is_padded: bool) -> str:
    """What a cluster's hosts have in common. A host a01 makes none of the GPU A40."""
    form = re.sub(r"\d+", "#", numbering.lower())
    width = len(numbering) if is_padded and form == "#" else ""
    return f"{stem if len(stem) < _SHORTEST_WORD else ''}{form}{width}"


def _is_hex(name: str) -> bool:
    return len(name) < 10 and re.fullmatch(r"[0-9a-f]+", name) is not None
