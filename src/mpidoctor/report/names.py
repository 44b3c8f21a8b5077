"""Find the names of users, hosts and accounts in evidence."""

from __future__ import annotations

import getpass
import os
import re
from contextlib import suppress

from mpidoctor.logs.hosts import HOST_PATTERNS, is_host
from mpidoctor.record.nodesets import expand_nodes
from mpidoctor.record.record import Record

_NAME = r"([A-Za-z_][\w.-]*\w|[A-Za-z])"
_HOMES = r"/(?:g?home\w*|users?\d*|Users|u\d?|people|nfshome|export/home)(?:/[a-z](?=/))?"
_USER_FORMS = [
    rf"{_HOMES}/{_NAME}",
    rf"\b(?:USER|LOGNAME|USERNAME|SLURM_JOB_USER|PBS_O_LOGNAME|UserId|User|user)[=:] ?{_NAME}",
    rf"\buid=\d+\({_NAME}\)",
    rf"(?<![\w.-])(?!mpiexec@|proxy){_NAME}@[A-Za-z][\w.-]*[ :\]]",
    r"\bby user <?(\w[\w.-]*)",
]
_ACCOUNT_FORMS = [
    rf"(?:--account[= ]|\b(?:SLURM_JOB_ACCOUNT|SLURM_ACCOUNT|SBATCH_ACCOUNT|Account)=){_NAME}",
    rf"(?:#SBATCH|#PBS|sbatch|salloc|srun|qsub)\b[^\n]*? -A ?{_NAME}",
]
_HOST_LISTS = re.compile(
    r"(?:--?hosts?|-H|-w|--nodelist|NODELIST|NodeList|HOSTNAME|SLURMD_NODENAME|[Hh]ost|[Nn]ode)"
    r"(?:=|: +|(?<=[tswH]) (?=\S*\d))([A-Za-z][\w.,:\[\]-]*)"
)
_PROMPT_HOST = re.compile(rf"\w@{_NAME}[ :\]]|\bLinux {_NAME} \d")
# A function in a message's prefix, or the --host of a configure line.
_NO_HOST = re.compile(r"_|-linux-|^.$")
_DOMAIN = r"((?:[a-z][\w-]*\.)+[a-z]{2,})\b(?![_-])"
_MAIL_DOMAIN = re.compile(rf"(?<!mpiexec)(?<=\w)@{_DOMAIN}")
_FULL_NAME = re.compile(rf"(?<![\w.-])([A-Za-z][\w-]*)\.{_DOMAIN}")
_PUBLIC_DOMAINS = {"example.com", "example.org", "github.com", "lists.open-mpi.org", "mpich.org"}
# These tell nothing about anyone, and are words in messages too.
_COMMON = {"root", "user", "nobody", "unknown", "localhost", "name", "node", "rank", "none", "the"}


class Names:
    def __init__(self, records: list[Record], texts: set[str]) -> None:
        self.users: set[str] = set()
        self.accounts: set[str] = set()
        self.hosts: set[str] = {os.uname().nodename}
        with suppress(KeyError, OSError):
            self.users.add(getpass.getuser())
        self.accounts.update(filter(None, [os.environ.get("SLURM_JOB_ACCOUNT")]))
        for record in records:
            self._from_record(record)
        for text in texts:
            self._from_text(text)
        self.domains = {domain for text in texts for domain in _MAIL_DOMAIN.findall(text)}
        short = {host.partition(".")[0] for host in self.hosts}
        for text in (*texts, *self.hosts):
            self.domains.update(rest for host, rest in _FULL_NAME.findall(text) if host in short)
        self.domains -= _PUBLIC_DOMAINS
        for names in (self.users, self.accounts, self.hosts):
            names -= {"", *_COMMON}

    def _from_record(self, record: Record) -> None:
        self.hosts.update(record.manifest.silent_nodes, [record.manifest.submission.host or ""])
        self.hosts.update(name for node in record.reports for name in (node.name, node.host or ""))
        self.hosts.update(watch.name for watch in record.watches)
        self.hosts.update(each.node for each in (record.trace.processes if record.trace else []))
        self._from_text(" ".join(record.manifest.submission.command))

    def _from_text(self, text: str) -> None:
        for forms, names in (_USER_FORMS, self.users), (_ACCOUNT_FORMS, self.accounts):
            names.update(name for form in forms for name in re.findall(form, text))
        found = {name for pattern in HOST_PATTERNS for name in pattern.findall(text)}
        found.update(prompt or uname for prompt, uname in _PROMPT_HOST.findall(text))
        for listed in set(_HOST_LISTS.findall(text)):
            found.update(expand_nodes(re.sub(r":\d+", "", listed).rstrip(".,:")))
        self.hosts.update(
            name.rstrip(".") for name in found if is_host(name) and not _NO_HOST.search(name)
        )
