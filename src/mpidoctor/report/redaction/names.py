"""Collect the names of users, hosts, accounts and sites that a report must not show."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache

from mpidoctor.launchers.hosts import LIST_ITEM
from mpidoctor.logs.hosts import is_host
from mpidoctor.report.redaction.folders import folders_in, programs_in
from mpidoctor.report.redaction.places import (
    ACCOUNT,
    FOLDER,
    HOME,
    HOST,
    MAIL,
    PLACES,
    SITE,
    USER,
    Place,
)
from mpidoctor.report.redaction.tables import names_in_tables

_ENDINGS = (
    "edu|gov|mil|org|com|net|int|eu|local|localdomain|internal|cluster|lan|hpc|at|au|be|br|ca|ch|cn"
    "|cz|de|dk|es|fi|fr|gr|hk|ie|il|it|jp|kr|nl|no|nz|pt|ru|sa|se|sg|tw|uk|us|za"
    # These two are the endings of files as well.
    r"|(?:ac|edu|res|gov|org)\.(?:in|pl)"
)
_FULL_NAME = re.compile(
    rf"(?<![\w.-])(?:\d+\.)?([A-Za-z][A-Za-z\d-]{{0,62}})"
    rf"\.((?:[A-Za-z\d-]{{1,63}}\.){{1,8}}(?:{_ENDINGS}))"
    r"(?![\w(-]|\.\w)"
)
_OBSCURED_MAIL = re.compile(rf"\w at ((?:[a-z\d-]{{1,63}}\.){{1,8}}(?:{_ENDINGS}))(?![\w(-]|\.\w)")
_PUBLIC = re.compile(
    r"(?:^|\.)(?:open-mpi|openucx|openfabrics|mpich|mpi-forum|pmix|kernel|gnu|debian|python|github"
    r"|schedmd|intel|nvidia|mellanox|redhat|cray|hpe|pytorch|anaconda)\.(?:org|com)$"
    r"|^(?:mvapich\.)?cse\.ohio-state\.edu$|^(?:ac|co|edu|gov|org|com|res)\.\w\w$"
)
# The --host of a configure line, and things that are numbered as hosts are.
_NO_HOST = re.compile(
    r"-linux-|^.$|^(?:lib[a-z-]*|rank|port|task|step|line|pid|fd|dev|b?float|u?int|fp|bf|complex"
    r"|gfx|sles|rhel|centos|ubuntu|utf-?|sha|x|aarch|ppc|arm|win|ib|eth)\d+(?:le|_\w+)?$"
)
# The verdict reads versions and products from paths.
_SOFTWARE = re.compile(
    r"\d\.\d|mvapich|mpich|hpcx|nccl|(?:open|intel|para|lib)mpi|(?<![a-z])(?:[ios]?mpi(?!\w*user)"
    r"|(?:lib|open)?(?:ucx|fabric)|ofed|cuda|(?:ana|mini)?conda)(?![a-z])",
    re.IGNORECASE,
)
_ENDS_LIKE_CODE = re.compile(r"[a-z]+\.(?:at|cluster|int|net)")
_KIND_OF_VARIABLE = {"USER": USER, "LOGNAME": USER, "SLURM_CLUSTER_NAME": SITE}
_WEB_HOSTS = ("www", "docs", "wiki", "help", "support", "lists")
_LONGEST_NAME = 253


class Names:
    def __init__(self, is_word: Callable[[str], bool]) -> None:
        self._is_word = is_word
        # In lower case, each with its kind and as it was first written.
        self.found: dict[str, tuple[str, str]] = {}
        # Those that are replaced only where they were found.
        self.local: dict[str, tuple[str, str]] = {}
        self.homes: dict[str, str] = {}
        # What the text itself uses as a command, a library or a module, in lower case.
        self.programs: set[str] = set()

    def add(self, kind: str, name: str) -> None:
        if 0 < len(name := name.strip()) <= _LONGEST_NAME:
            # Any other place says more about a name than a path does.
            if self.found.setdefault(name.lower(), (kind, name))[0] == FOLDER:
                self.found[name.lower()] = (kind, name)
            self.local.pop(name.lower(), None)
        # People sign with one of their names.
        if kind == USER and " " in name:
            for part in re.findall(r"\w{3,}", name):
                self.add(USER, part)

    def add_hosts(self, listed: str) -> None:
        """Of a node set, the two ends will do: the rest have their stem and their shape."""
        for item in LIST_ITEM.findall(re.sub(r":\d+", "", listed)):
            for end in (r"\[(\d+)[^\]]*\]?", r"\[(?:[^\]]*\D)?(\d+)\]"):
                short, _, domain = (
                    re.sub(end, r"\1", item[:_LONGEST_NAME]).strip(".:]").partition(".")
                )
                if not short.isdecimal() and "[" not in short:
                    self.add(HOST, short)
                    self._add_domain(domain)

    def add_identity(self, variables: Mapping[str, str]) -> None:
        """From the variables that `store.identity` keeps."""
        home = variables.get("HOME", "")
        self._add_home(home, variables.get("USER") or os.path.basename(home))
        for name, value in variables.items():
            if name != "HOME":
                self.add(_KIND_OF_VARIABLE.get(name, ACCOUNT), value)

    def add_owners(self, paths: Iterable[str]) -> None:
        """Whoever runs us and whoever owns the evidence, as this machine knows them."""
        owners = {os.getuid()}
        for path in paths:
            with contextlib.suppress(OSError):
                owners.add(os.stat(path).st_uid)
        for owner in sorted(owners):
            with contextlib.suppress(KeyError):
                entry = pwd.getpwuid(owner)
                self.add(USER, entry.pw_name)
                self.add(USER, entry.pw_gecos.partition(",")[0])
                self._add_home(entry.pw_dir, entry.pw_name)
                self.add(ACCOUNT, grp.getgrgid(entry.pw_gid).gr_name)

    def forget(self, form: re.Pattern[str]) -> None:
        for table in (self.found, self.local):
            for name in list(filter(form.fullmatch, table)):
                del table[name]

    def learn(self, text: str) -> None:
        text += "\n"
        self.programs |= programs_in(text)
        for place in PLACES:
            if place is not HOME and place.trust != "known":
                self._learn_at(place, text)
        for kind, name in names_in_tables(text):
            if not self._is_word(name):
                self.add(kind, name)
        for domain in [*(MAIL.findall(text) if "@" in text else ()), *_OBSCURED_MAIL.findall(text)]:
            self._add_domain(domain)
        for host, domain in sorted(set(_FULL_NAME.findall(text))):
            if _PUBLIC.search(f"{host}.{domain}") or _PUBLIC.search(domain):
                continue
            # Python's dotted names can end as a domain does.
            if not (self._is_word(host) and _ENDS_LIKE_CODE.fullmatch(domain)):
                self.add_hosts(f"{'localhost' if host in _WEB_HOSTS else host}.{domain}")
        self._learn_folders(text)

    def _learn_folders(self, text: str) -> None:
        logins = {name for name, (kind, _) in self.found.items() if kind == USER}
        self._learn_at(HOME, text)
        is_ordinary = cache(lambda x: x.lower() in self.programs or not self._may_be_a_folders(x))
        for name, is_telling in folders_in(text, is_ordinary, lambda x: x.lower() in logins):
            if is_telling:
                self.add(FOLDER, name)
            elif name.lower() not in self.found:
                self.local.setdefault(name.lower(), (FOLDER, name))

    def _learn_at(self, place: Place, text: str) -> None:
        for name in sorted(set(place.pattern.findall(text))):
            self._learn_name(place, name)

    def _learn_name(self, place: Place, name: str) -> None:
        if place.trust == "loose" and self._is_word(name.rstrip(".,:")):
            return
        if place.kind == SITE and "." in name:
            self.add(SITE, name)
            self._add_domain(name)
        elif place.kind == HOST:
            if is_host(name) and not _NO_HOST.search(name) and not _PUBLIC.search(name):
                self.add_hosts(name)
        elif place.kind != FOLDER or self._may_be_a_folders(name):
            self.add(place.kind, name)

    def _may_be_a_folders(self, name: str) -> bool:
        words = re.findall(r"[^\W\d_]+", name)
        # Logins such as ab12cd are made of what could be short words.
        is_plain = all(map(self._is_word, words)) and any(len(word) > 2 for word in words)
        is_plain = (is_plain and words != ["user"]) or not words or self._is_word(name)
        return not _SOFTWARE.search(name) and not (is_plain and not re.search(r"\d{3}", name))

    def _add_home(self, folder: str, user: str) -> None:
        if folder.strip("/").count("/"):
            self.homes.setdefault(folder.rstrip("/"), user)

    def _add_domain(self, domain: str) -> None:
        """With those above it: hpc.uni.edu tells no less than uni.edu."""
        while re.fullmatch(r"(?:[\w-]+\.)+[A-Za-z]{2,}", domain) and not _PUBLIC.search(domain):
            self.add(SITE, domain)
            domain = domain.partition(".")[2]
