"""Whether the value of a variable, an option or a field is a secret, going by its name."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

# The name of every secret holds one of these.
NAME_HINTS = "token secret pass pw key cred cookie jwt auth bearer _pat precond"
_PASSWORD_ENDINGS: tuple[str, ...] = (
    "password",
    "passwd",
    "passphrase",
    "secret",
    "sshpass",
    "secretkey",
)
_PASSWORD_ENDINGS += ("storepass", "keypass", "dbpass", "bindpw", "rootpw", "passwort")
_TOKEN_ENDINGS = ("token", "credential", "credentials", "cookie", "jwt", "apikey", "accesskey")
_TOKEN_WORDS = {"pass", "pw", "auth", "authorization", "creds", "privatekey", "authkey", "passcode"}
_TOKEN_WORDS |= {
    "pwd",
    "bearer",
    "pat",
    "privkey",
    "servicekey",
    "accountkey",
    "clientkey",
    "dbkey",
}
# With one of these, a token is a word of a language model and a key that of a table.
_OTHER_SENSES = {"eos", "bos", "pad", "unk", "mask", "cache", "sort", "column", "public"}
_KINDS_OF_KEY = {"api", "access", "account", "private", "license", "encryption", "signing"}
_KINDS_OF_KEY |= {"priv", "service", "client", "subscription", "master", "shared"}
# A name that ends so tells about a secret, and holds none.
_ABOUT = """file files path dir folder length len size bits type count name mode method env var
stdin prompt limit timeout format sock socket url endpoint index policy ttl expiry helper user"""
_PLAIN_VALUES = "true false yes no on off none null auto default munge"
_FILE = (
    r"(?:~|\.{0,2})(?:(?:/[\w.-]{1,20})+/?|/[a-z\d_./-]*)"
    r"|[\w~./-]+\.(?:txt|json|ya?ml|toml|xml|ini|cfg|conf|env|pem|key|crt|pub|dat|csv|in|nc|h\d|hdf\d)"
)
_REFERENCE = r"\$(?:\{\w+\}?|[A-Z_][A-Z_\d]*|\d|\((?!printf).*)|`.*"
_LEAST_RANDOM_LENGTH = 8


def is_secret(
    name: str, value: str, is_prose: bool = False, is_word: Callable[[str], bool] = lambda _: False
) -> bool:
    """Return whether a value under this name is one. `is_prose` if only a colon is between them."""
    kind = kind_of_secret(name)
    if kind is None or stands_for_another(value) or value.lower() in _PLAIN_VALUES.split():
        return False
    if kind == "password":
        return not (is_prose and is_word(value))
    # As in "Invalid job credential: Rewound credential", and "PASS: test_ring".
    if is_prose and (name.lower() == "pass" or re.fullmatch(r"[A-Z]?[a-z]{1,12}", value)):
        return False
    is_short = len(value) < _LEAST_RANDOM_LENGTH
    if (is_short and value.replace(".", "").isdecimal()) or is_word(value):
        return False
    if re.fullmatch(_FILE, value):
        return False
    # Most keys are those of a table or a sort, and an RDMA key is a number.
    return kind == "token" or not (
        is_short
        or re.fullmatch(
            r"0x[\da-fA-F]{1,16}|[\d.]+"
            r"|(?:[A-Z]{2,8}_)*[A-Z]?(?:[a-z]{0,15}[_./-])*[a-z]{0,15}\d{0,2}",
            value,
        )
    )


@lru_cache(maxsize=4096)
def kind_of_secret(name: str) -> str | None:
    """Return what a variable, option or field of this name holds: a password, token or key."""
    if not any(hint in name.lower() for hint in NAME_HINTS.split()):
        return None
    parts = [part.lower() for part in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    if parts[-1] in _ABOUT.split() or parts[0] == "no" or name == "PWD":
        return None
    if any(x.endswith(_PASSWORD_ENDINGS) for x in parts) or "pwd" in parts[1:] or name == "Pwd":
        return "password"
    if _OTHER_SENSES.intersection(parts[-2:]):
        return None
    if parts[-1] in _TOKEN_WORDS or any(x.endswith(_TOKEN_ENDINGS) for x in parts):
        return "token"
    if name.endswith(("_KEY", "PASS")) or parts[-2:] == ["precondition", "transports"]:
        return "token"
    if "key" in parts:
        return "token" if _KINDS_OF_KEY.intersection(parts) else "key"
    return "key" if _TOKEN_WORDS.intersection(parts) else None


def stands_for_another(value: str) -> bool:
    """Return whether the value is empty, opens an object, or has a shell fetch the real one."""
    return not value.strip("{[") or (
        value[0] in "$`" and re.fullmatch(_REFERENCE, value) is not None
    )
