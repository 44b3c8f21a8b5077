"""Find the names of users, hosts, accounts and sites, by the places in which they stand."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
from collections.abc import Callable, Iterable

from mpidoctor.logs.hosts import HOST_PATTERNS, is_host
from mpidoctor.record.nodesets import expand_nodes

# The kinds of name, as their aliases begin. A folder may be a project's, a user's or a program's.
USER, ACCOUNT, FOLDER, HOST, SITE, CHOSEN = "anon", "account", "folder", "host", "site", "name"
_NAME = r"([A-Za-z_](?:[\w.-]*\w)?)"
_LIST = r"([A-Za-z][\w.,:\[\]-]*)"
# Large sites sort folders by a letter or a number first.
_SORTING = r"(?:/(?:[a-z]|sd|\d+|j?users|homes?|proj|projects?|shared)(?=/))*"
_HOMES = r"/(?:[a-z]{0,4}homes?(?:\d+|_\w+|dirs?)?|[Uu]sers?\d*|u\d?|people|staff)"
_AREAS = r"/(?:[a-z]?scratch\w*|work\d?|proj(?:ects?|appl)?\d?|groups?|nobackup\w*|cfs|cdirs)"
# Each has one group, which holds a name or a list of them. What stands there is a name.
_SURE_FORMS = [
    (USER, rf"{_HOMES}{_SORTING}/{_NAME}"),
    (USER, rf"(?:USER|LOGNAME|USERNAME|UserId|--user)={_NAME}"),
    (USER, rf"(?:uid=\d+\(|pytest-of-){_NAME}"),
    (USER, r"(?<![\w.+-])(?!mpiexec@|proxy|syslogd@)([A-Za-z][\w.+-]*)@[A-Za-z][\w.-]*[\s:\]>,)]"),
    (USER, r"From: +\"?([^\W\d][\w'.-]+(?: [^\W\d][\w'.-]*){1,3})\"? <"),
    (USER, rf"[-dl][-rwxsStT]{{9}}[.+@]? +\d+ +{_NAME} "),
    (
        ACCOUNT,
        rf"(?:--account[= ]|ACCOUNT=|Account=|PROJECT=|GroupId=|gid=\d+\(|group_list=){_NAME}",
    ),
    (ACCOUNT, rf"(?:#SBATCH|#PBS|sbatch|salloc|srun|qsub)\b[^\n]{{0,400}}? -A ?{_NAME}"),
    (ACCOUNT, rf"(?:#BSUB|#\$) -P {_NAME}"),
    (HOST, rf"(?:NODELIST|NODENAME|HOSTNAME|_HOST|Node(?:List|Name)|BatchHost)={_LIST}"),
    (HOST, rf"(?<=\w)@{_NAME}[\s:\]]"),
    (HOST, rf"Linux {_NAME} \d+\.\d+\.\d"),
]
# Here a sentence may go on instead, as in "killed by user request".
_LOOSE_FORMS = [
    (USER, rf"(?:[Uu]ser(?: ?[Nn]ame)?|[Oo]wner)(?:=|: +){_NAME}"),
    (USER, rf"(?:(?:by|for|from|as) user [<'\"]?|--user ){_NAME}"),
    (ACCOUNT, rf"(?:[Aa]ccount|[Pp]roject)(?:_?[Nn]ame)?(?: ?= ?|: +| <| '){_NAME}"),
    (HOST, rf"(?:--?hosts?|--nodelist|--exclude| -H| -w)[= ](?:[\d.]+(?::\d+)?,)*{_LIST}"),
    (HOST, rf"(?:[Hh]ost(?: ?name)?s?|[Nn]ode(?: ?name|list)?s?)(?:=|: +| <){_LIST}"),
    (HOST, rf"(?:(?:on|from|to|at) (?:host|node|processor|machine)|connect to) [\"']?{_NAME}"),
    (HOST, r"\b(?:on|from|to) ([a-z][a-z-]+\d{2,}[\w-]*)\b(?!\.\d)"),
    (HOST, r"(?:er_segment|sm_segment|/ompi|/prte|/prterun)\.([A-Za-z][\w-]*)\."),
    *((HOST, pattern.pattern) for pattern in HOST_PATTERNS),
    (FOLDER, rf"{_AREAS}{_SORTING}/(?![\w-]*\.\w+(?![\w/.-])){_NAME}"),
]
PLACES = [re.compile(form) for _, form in _SURE_FORMS + _LOOSE_FORMS]
MAIL = re.compile(r"(?<![\w.+-])(?!mpiexec@)[\w.+-]+@((?:[\w-]+\.)+[a-z]{2,})\b(?![_@-])")
_ENDINGS = (
    "edu|gov|mil|org|com|net|int|eu|local|localdomain|internal|cluster|lan|hpc|at|au|be|br|ca|ch|cn"
    "|cz|de|dk|es|fi|fr|gr|hk|ie|il|it|jp|kr|nl|no|nz|pt|ru|sa|se|sg|tw|uk|us|za"
    # These two are the endings of files as well.
    r"|(?:ac|edu|res|gov|org)\.(?:in|pl)"
)
_FULL_NAME = re.compile(
    rf"(?<![\w.-])([A-Za-z][A-Za-z\d-]*)\.((?:[A-Za-z\d-]+\.)+(?:{_ENDINGS}))(?![\w-]|\.\w)"
)
_PUBLIC = re.compile(
    r"(?:^|\.)(?:open-mpi|openucx|openfabrics|mpich|mpi-forum|pmix|kernel|gnu|debian|python|github"
    r"|schedmd|intel|nvidia|mellanox|redhat|cray|hpe)\.(?:org|com)$"
    r"|^(?:mvapich\.)?cse\.ohio-state\.edu$|^(?:ac|co|edu|gov|org|com|res)\.\w\w$"
)
# A function in a message's prefix, the --host of a configure line, a device, or software.
_NO_HOST = re.compile(r"_|-linux-|^.$|^(?:lib|rank|port|task|step|line|pid|fd|dev)[a-z-]*\d")
_VERSIONED = re.compile(r"\d\.\d")


class Names:
    def __init__(self, is_word: Callable[[str], bool]) -> None:
        self._is_word = is_word
        # In lower case, each with its kind and as it was first written.
        self.found: dict[str, tuple[str, str]] = {}
        self.homes: dict[str, str] = {}

    def add(self, kind: str, name: str) -> None:
        if name := name.strip():
            self.found.setdefault(name.lower(), (kind, name))

    def add_hosts(self, listed: str) -> None:
        """As a launcher's options, a node set or a message would give them."""
        listed = re.sub(r":\d+", "", listed).rstrip(".,:")
        for name in expand_nodes(listed) or re.findall(r"[A-Za-z][\w.-]*", listed):
            if not re.fullmatch(r"[\d.]*", name):
                short, _, domain = name.partition(".")
                self.add(HOST, short)
                self._add_domain(domain)

    def add_people(self, paths: Iterable[str]) -> None:
        """Whoever runs us and whoever owns the evidence, as this machine knows them."""
        owners = {os.getuid()}
        for path in paths:
            with contextlib.suppress(OSError):
                owners.add(os.stat(path).st_uid)
        for name in filter(None, map(os.environ.get, ("USER", "LOGNAME"))):
            self.add(USER, name)
        for owner in sorted(owners):
            with contextlib.suppress(KeyError):
                entry = pwd.getpwuid(owner)
                self.add(USER, entry.pw_name)
                self.add(USER, entry.pw_gecos.partition(",")[0])
                self._add_home(entry.pw_dir, entry.pw_name)
                self.add(ACCOUNT, grp.getgrgid(entry.pw_gid).gr_name)
        home = os.environ.get("HOME", "")
        self._add_home(home, os.environ.get("USER") or os.path.basename(home))
        self.add(ACCOUNT, os.environ.get("SLURM_JOB_ACCOUNT", ""))
        self.add(SITE, os.environ.get("SLURM_CLUSTER_NAME", ""))
        self.add_hosts(os.uname().nodename)

    def learn(self, text: str) -> None:
        text += "\n"
        for forms in (_SURE_FORMS, _LOOSE_FORMS):
            for kind, form in forms:
                for name in sorted(set(re.findall(form, text))):
                    if forms is _SURE_FORMS or not self._is_word(name.rstrip(".,:")):
                        self._learn_name(kind, name)
        for domain in MAIL.findall(text) if "@" in text else ():
            self._add_domain(domain)
        for host, domain in sorted(set(_FULL_NAME.findall(text))):
            if not _PUBLIC.search(f"{host}.{domain}") and not _PUBLIC.search(domain):
                self.add_hosts(f"{host}.{domain}" if host != "www" else f"localhost.{domain}")

    def _learn_name(self, kind: str, name: str) -> None:
        if kind == HOST:
            if is_host(name) and not _NO_HOST.search(name) and not _PUBLIC.search(name):
                self.add_hosts(name)
        # A folder such as openmpi-4.1.4 holds software, and the verdict reads its version.
        elif not _VERSIONED.search(name):
            self.add(kind, name)

    def _add_home(self, folder: str, user: str) -> None:
        if folder.strip("/").count("/"):
            self.homes.setdefault(folder.rstrip("/"), user)

    def _add_domain(self, domain: str) -> None:
        """With those above it: hpc.uni.edu tells no less than uni.edu."""
        while re.fullmatch(r"(?:[\w-]+\.)+[A-Za-z]{2,}", domain) and not _PUBLIC.search(domain):
            self.add(SITE, domain)
            domain = domain.partition(".")[2]
