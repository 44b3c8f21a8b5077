"""Passwords, keys and tokens: by their shape, or by the label before them."""

from __future__ import annotations

import re
from collections.abc import Callable

from mpidoctor.record.submission import HIDDEN
from mpidoctor.report.redaction.aliases import SECRET, Aliases

# The end of a secret's name. What stands before it does not matter.
_LABEL = (
    r"(?:(?i:token|secret|passw(?:or)?d|passphrase|(?:api|access|private)[_-]?key|credentials?"
    r"|cookie|jwt|precondition_transports)|_(?:KEY|PASS|PWD|AUTH)|\bPASS(?==))"
    r"(?![A-Za-z])(?:[_-]?[A-Za-z\d]{1,20}(?![A-Za-z\d])){0,3}"
)
_BEFORE_VALUE = [
    rf"""{_LABEL}["']?[ \t]{{0,40}}(?:=|:(?!:))[ \t]{{0,40}}""",
    rf"(?<!\S)(?:--|-g?env |setenv )[\w-]{{0,60}}?{_LABEL} (?!-)",
    r"Bearer |Authorization: (?:Basic|[Tt]oken) |sshpass -p ?|[?&](?:sig|X-Amz-Signature)=",
    r"curl\b[^\n]{0,200}? -u [^/\s:@]{1,80}:",
]
# A list of settings goes on after a comma.
_BARE_VALUE = r"""(?:(?![,;&][\w-]{1,60}=)[^\s"']){4,4000}"""
_VALUE = rf"""(?<=")[^"\n]{{4,400}}|(?<=')[^'\n]{{4,400}}|{_BARE_VALUE}"""
_LABELLED = re.compile(rf"""(?:{"|".join(_BEFORE_VALUE)})["']?(?!Bearer |Basic )({_VALUE})""")
_IN_A_URL = re.compile(r"://[^/\s:@]{0,80}:([^\s/@]{1,200})(?=@)")
_SHAPED = re.compile(
    r"(?<![A-Za-z0-9])(?:gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|hf_[A-Za-z0-9]{20,}"
    r"|sk-[\w-]{20,}|xox[a-z]-[\w-]{10,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,2000}\.[\w-]+\.[\w-]*"
    r"|AAAA[BCE][\w+/]{60,}=*|MUNGE:[\w+/=]{20,}:)"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\w+/=\s>]*(?:-----END [A-Z ]{0,30}KEY-----)?"
)
_HINT = re.compile(r"(?i)token|secret|pass|pwd|key|cred|cookie|jwt|precond|auth|bearer|sig|curl|@")
_SHORTEST_ELSEWHERE, _MOST_ELSEWHERE = 8, 200


def names_a_secret(name: str) -> bool:
    return re.search(rf"{_LABEL}$", name) is not None


class Secrets:
    def __init__(self, aliases: Aliases, is_word: Callable[[str], bool]) -> None:
        self._aliases, self._is_word = aliases, is_word
        # A value that was labelled once is hidden where it stands alone too.
        self._values: set[str] = set()

    def learn(self, text: str) -> None:
        for line in filter(_HINT.search, text.split("\n")):
            labelled = filter(None, map(self._secret_in, _LABELLED.finditer(line)))
            for value in (*labelled, *_IN_A_URL.findall(line)):
                self.learn_value(value)

    def learn_value(self, value: str) -> None:
        is_telling = len(value) >= _SHORTEST_ELSEWHERE and not self._is_word(value)
        if is_telling and len(self._values) < _MOST_ELSEWHERE:
            self._values.add(value)

    def hidden(self, text: str) -> str:
        # The lines of a private key stay, so that those after it keep their numbers.
        text = _SHAPED.sub(lambda found: self.alias(found[0]) + "\n" * found[0].count("\n"), text)
        text = _IN_A_URL.sub(
            lambda found: found[0].removesuffix(found[1]) + self.alias(found[1]), text
        )
        lines = text.split("\n")
        text = "\n".join(_LABELLED.sub(self._labelled, x) if _HINT.search(x) else x for x in lines)
        for value in sorted(filter(text.__contains__, self._values), key=lambda x: (-len(x), x)):
            text = text.replace(value, self.alias(value))
        return text

    def alias(self, value: str) -> str:
        return value if re.fullmatch(rf"{SECRET}\d+", value) else self._aliases.of(SECRET, value)

    def _labelled(self, found: re.Match[str]) -> str:
        label, value = found[0][: found.start(1) - found.start()], self._secret_in(found)
        return label + self.alias(value) + found[1][len(value) :] if value else found[0]

    def _secret_in(self, found: re.Match[str]) -> str | None:
        label, value = found[0][: found.start(1) - found.start()], found[1].rstrip(",;.)}]")
        if found[1].startswith(HIDDEN):
            return None
        if re.search("(?i)pass|pwd|secret", label):
            return None if ":" in label and self._is_word(value) else value
        # As in "Invalid job credential: Rewound credential", and SLURM_AUTH=munge.
        is_prose = label.rstrip().endswith(":") and re.fullmatch(r"[A-Z]?[a-z]{1,12}", value)
        is_count = value.isdecimal() and len(value) < _SHORTEST_ELSEWHERE
        return None if is_prose or is_count or self._is_word(value) else value
