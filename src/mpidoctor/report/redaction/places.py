"""Where the names of users, accounts and hosts stand in the output of clusters."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from mpidoctor.logs.hosts import HOST_PATTERNS

# The kinds of name, as their aliases begin. A folder may be a project's, a user's or a program's.
USER, ACCOUNT, FOLDER, HOST, SITE, CHOSEN = "anon", "account", "folder", "host", "site", "name"


class Place(NamedTuple):
    kind: str
    # Its one group holds a name, or a list of hosts.
    pattern: re.Pattern[str]
    # sure: a name. loose: a sentence may go on instead, as in "killed by user request".
    # local: so often a plain word that it is replaced only in such places.
    trust: Literal["sure", "loose", "local"]


_NAME = r"([A-Za-z_](?:[\w.-]{0,80}\w)?)"
_CODE = r"(\w(?:[\w.-]{0,80}\w)?)"
_LIST = r"([A-Za-z][\w.,:\[\]-]{0,4000})"
_PERSON = r"""["']?([A-Z][^\W\d]{1,30},?(?: [A-Z][\w'.-]{0,30}){1,3})["']?"""
# As shells, Python, YAML and the schedulers' tables set a value beside its name.
_IS = r"""["']?[ \t]{0,40}[=:][ \t]{0,40}["']?"""
# Large sites sort folders by a letter or a number first.
_SORTING = r"(?:/(?:[a-z]|sd|\d[\dA-Z]{0,4}|j?users|homes?|proj|projects?|shared|cdirs)(?=/)){0,4}"
_HOME = (
    r"(?<!/sys)(?<!/run)/(?:[a-z]{0,4}homes?(?:\d+|_\w+|dirs?)?|[Uu]sers?\d*|u\d?|people|staff)"
    + _SORTING
)
_AREA = (
    r"/(?:[a-z]?scratch\w{0,9}|work\d?|proj(?:ects?|appl)?\d?|groups?|nobackup\w{0,9}|cfs)"
    + _SORTING
)
_NO_FILE = r"(?![\w-]{0,80}\.\w+(?![\w/.-]))"
_REMOTE = r"\b(?:ssh|scp|sftp|rsync)\b[^\n@]{0,80} "
_AFTER_PROMPT = r"(?:[ :][~/]| [^\s\]]{1,80}\]|: Permission|'s |[$>] )"

_SURE = [
    (USER, rf"{_HOME}/{_CODE}"),
    (USER, rf"(?:USER|LOGNAME|USERNAME|UserId|MailUser|--user|\beuser|Job_Owner){_IS}{_NAME}"),
    (USER, rf"(?:uid=\d+\(|pytest-of-|User/Group: |[ =:]~(?=[a-z]\w+(?:/|\s))){_NAME}"),
    (USER, rf"(?<![\w.+-]){_NAME}@[A-Za-z][\w.-]{{0,80}}{_AFTER_PROMPT}"),
    (USER, rf"{_REMOTE}(?!git@){_NAME}@"),
    (USER, rf"(?:From|To|Cc): +{_PERSON}(?: via \w+)? <"),
    (USER, rf"(?:M|\d|,) {_PERSON}(?: via \w+)? (?:<[^<>\n]{{1,100}}> )?wrote:"),
    (USER, rf"[-dl][-rwxsStT]{{9}}[.+@]? +\d+ +{_NAME} "),
    (ACCOUNT, rf"[-dl][-rwxsStT]{{9}}[.+@]? +\d+ +\w+ +{_NAME} +\d"),
    (ACCOUNT, rf"(?:ACCOUNT|PROJECT|GroupId|egroup|group_list|\bAccount(?==)){_IS}{_CODE}"),
    (ACCOUNT, rf"(?:--account[= ]|User/Group: [\w.-]+/|arn:aws:[\w-]+:[\w-]*:){_CODE}"),
    (ACCOUNT, rf"(?:gid=|groups=|(?<=\)),)\d+\({_NAME}\)"),
    (ACCOUNT, rf"(?:#SBATCH|#PBS|sbatch|salloc|srun|qsub)\b[^\n]{{0,400}}? -A ?{_CODE}"),
    (ACCOUNT, rf"(?:#BSUB|#PBS|#\$) -P {_CODE}"),
    (SITE, rf"(?:(?:CLUSTER_NAME|ClusterName|LMOD_SYSTEM_NAME){_IS}|in cluster <){_NAME}"),
    (HOST, rf"NODELIST_(?:HET|PACK)_GROUP_\d+{_IS}{_LIST}"),
    (HOST, rf"(?:NODELIST|NODENAME|HOSTNAME|(?:SUBMIT|_O|SUB)_HOST|Node(?:List|Name)){_IS}{_LIST}"),
    (HOST, rf"(?:BatchHost|AllocNode:Sid|exec_host){_IS}{_LIST}"),
    (HOST, rf"(?:<\d+\*|/\d+(?:\*\d+)?\+|PBS_JOBID=\d+\.|resolve hostname |y added '){_NAME}"),
    (HOST, rf"(?<=\w)@{_NAME}{_AFTER_PROMPT}"),
    (HOST, rf"(?:{_REMOTE}\w+|syslogd)@{_NAME}"),
    (HOST, rf"Connection to {_NAME} closed"),
    (HOST, rf"Linux {_NAME} \d+\.\d+\.\d"),
    (HOST, rf"MPI startup\(\): +\d+ +\d+ +{_NAME} "),
]
_LOOSE = [
    (USER, rf"\b(?:[Uu]ser(?: ?[Nn]ame)?|[Oo]wner){_IS}{_NAME}"),
    (USER, rf"""(?:(?:by|for|from|as) user [<'"]?|--user |User <){_NAME}"""),
    (
        USER,
        r"(?<![\w.+-])([A-Za-z][\w.+-]{0,60})(?:@| at )(?:[\w-]+\.){1,6}[a-z]{2,3}\b(?![.:(])",
    ),
    # A row of squeue.
    (USER, rf"\d +\S+ +\S+ +{_NAME} +(?:R|PD|CG) +[\d:-]+ +\d"),
    (ACCOUNT, rf"\b(?:[Aa]ccount|[Pp]roject)(?:_?[Nn]ame)?(?:{_IS}| <| '){_CODE}"),
    (SITE, rf"\bCluster{_IS}{_NAME}"),
    (HOST, rf" (?:R|CG) +[\d:-]+ +\d+ +{_LIST}"),
    (
        HOST,
        rf"(?:--?hosts?|--nodelist|--exclude| -H| -w)[= ](?:[\d.]{{7,15}}(?::\d+)?,){{0,9}}{_LIST}",
    ),
    (HOST, rf"\b(?:[Hh]ost(?: ?[Nn]ame)?s?|[Nn]ode(?: ?name|list)?s?)(?:{_IS}| <){_LIST}"),
    (HOST, r"""LSB_(?:MCPU_)?HOSTS="?([A-Za-z][\w. -]{0,4000})"""),
    (HOST, rf"""(?:on|from|to|at) (?:host|node|processor|machine) ["']?{_NAME}"""),
    (HOST, rf"[Cc]onnect(?:ing|ion)? to {_NAME}(?::\d| port )"),
    (HOST, r"\b(?:on|from) ([a-z][a-z-]{1,40}\d{2,9}[\w-]{0,20})\b(?!\.\d)"),
    (HOST, r"(?:er_segment|sm_segment|/ompi|/prte|/prterun)\.([A-Za-z][\w-]{0,80})\."),
    *((HOST, pattern.pattern) for pattern in HOST_PATTERNS),
    (FOLDER, rf"{_AREA}/{_NO_FILE}{_NAME}"),
]
# The first levels of a shared file system are projects and their members, or else runs.
_FILE_SYSTEM = r"(?<![\w.])/(?:lus(?:tre)?|gpfs|beegfs|nfs|fsx|efs|ceph|(?:g/)?data)\w{0,9}"
_LOCAL = [(FOLDER, rf"(?:{_AREA}|{_FILE_SYSTEM})((?:/{_NO_FILE}[\w.-]{{1,80}}){{1,4}})")]
PLACES = [
    *(Place(kind, re.compile(form), "sure") for kind, form in _SURE),
    *(Place(kind, re.compile(form), "loose") for kind, form in _LOOSE),
    *(Place(kind, re.compile(form), "local") for kind, form in _LOCAL),
]
# Hydra's prefix, a git remote and a systemd unit look like one.
MAIL = re.compile(
    r"(?<![\w.+-])(?<!\d:)(?!mpiexec@|git@)[\w.+-]{1,64}@"
    r"((?:[\w-]{1,63}\.){1,8}(?!service)[a-z]{2,})\b(?![_@-])"
)
