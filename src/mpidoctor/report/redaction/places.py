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
    # known: only a name that was found elsewhere is replaced here.
    trust: Literal["sure", "loose", "known"]


_NAME = r"([A-Za-z_](?:[\w.-]{0,80}\w)?)"
_CODE = r"(\w(?:[\w.-]{0,80}\w)?)"
_LIST = r"([A-Za-z][\w.,:\[\]-]{0,4000})"
_PERSON = r"""["']?([A-Z][^\W\d]{1,30},?(?: [A-Z][\w'.-]{0,30}){1,3})["']?"""
# As shells, Python, YAML and the schedulers' tables set a value beside its name.
_IS = r"""["']?[ \t]{0,40}[=:][ \t]{0,40}["']?"""
# Large sites sort folders by a letter or a number first.
_SORTING = r"(?:/(?:[a-z]|sd|\d[\dA-Z]{0,4}|j?users|homes?|proj|projects?|shared|cdirs)(?=/)){0,4}"
_HOME = (
    r"(?<!/sys)(?<!/run)/(?:[a-z]{0,4}homes?(?:\d+|_\w+|dirs?)?|[Uu]sers\d*|[Uu]ser|u\d?|people|staff)"
    + _SORTING
)
_AREA = (
    r"/(?:[a-z]?scratch\w{0,9}|work\d?|proj(?:ects?|appl)?\d?|groups?|nobackup\w{0,9}|cfs)"
    + _SORTING
)
_NO_FILE = r"(?![\w-]{0,80}\.\w+(?![\w/.-]))"
_NO_SOFTWARE = r"(?!(?:apps?|software|sw|opt|spack|easybuild|modules|linuxbrew)/)"
# These lie in a home that has a level "home" of its own, as in /rds/user/ann/home/run.
_NO_WORK = r"(?!(?:runs?|bin|src|lib|build|tmp|scratch|work)(?![\w.-]))"
# A file's mode and links, as ls -l shows them. A device's group tells who may open it.
_LISTED = r"[-dlps][-rwxsStT]{9}[.+@]? +\d+ +"
_REALM = r"[A-Z][A-Z\d-]{0,62}(?:\.[A-Z][A-Z\d-]{0,62}){1,8}(?![\w-])"
_NO_SERVICE = r"(?!(?:krbtgt|host|nfs|afs|HTTP|ldap|cifs)[/@])"
_PRINCIPAL = r"(?:[Pp]rincipal(?: name)?:?|Password for|Client|[Cc]redentials for) +['\"]?"
# Programs that name a temporary folder after their user.
_PER_USER = (
    r"(?:openmpi-sessions-|hsperfdata_|torchinductor_|krb5cc_|krb5_|mpd2?\.\w{1,9}_|/tmp/"
    r"(?:slurm|runtime|matplotlib|jupyter|mozilla|tmux|screen|spack|ccache|triton|cache|mpich)[-_.])"
)
_REMOTE = r"\b(?:ssh|scp|sftp|rsync)\b[^\n@]{0,80} "
_GROUP_IS = rf"(?:\bGroup(?: ?[Nn]ame| ?ID)?{_IS}|(?<=,)group=)"
_NO_STEP = r"(?!batch|extern|interactive)"
_TAKES_USER = r"(?:squeue|sacct|scancel|sshare|qstat|bjobs|sudo|quota|mysql\w*|curl|login)"
_AFTER_PROMPT = r"(?:[ :][~/]| [^\s\]]{1,80}\]|: Permission|'s |[$>] )"

_SURE = [
    (USER, rf"(?:USER|LOGNAME|USERNAME|UserId|MailUser|--user|\beuser|Job_Owner){_IS}{_NAME}"),
    (USER, rf"(?:uid=\d+\(|pytest-of-|User/Group: |[ =:]~(?=[a-z]\w+(?:/|\s))){_NAME}"),
    (USER, rf"(?<![\w.+-]){_NO_SERVICE}{_NAME}@[A-Za-z][\w.-]{{0,80}}{_AFTER_PROMPT}"),
    (USER, rf"(?<![\w.+-]){_NAME}@[\d.]{{7,15}}(?::[~/]|: Permission|'s )"),
    (USER, rf"(?:\\Users\\{{1,2}}|/~|\buid \d+ \(){_NAME}"),
    (USER, rf"{_REMOTE}(?!git@){_NAME}@"),
    (USER, rf"(?:From|To|Cc): +{_PERSON}(?: via \w+)? <"),
    (USER, rf"(?:M|\d|,) {_PERSON}(?: via \w+)? (?:<[^<>\n]{{1,100}}> )?wrote:"),
    (USER, rf"{_LISTED}(?!\d+ )(?:\w+\\)?{_CODE}[ @]"),
    (ACCOUNT, rf"{_LISTED}\S+ +{_NAME}(?:@\S+)? +\d"),
    (USER, rf"Uid: \( *\d+/ *{_NAME}"),
    (ACCOUNT, rf"Gid: \( *\d+/ *{_NAME}"),
    (USER, rf"(?m)^{_NAME}:[x*]:\d+:\d+:"),
    (USER, rf":[x*]:\d+:\d+:{_PERSON}"),
    (USER, rf"(?<![\w./+-]){_NO_SERVICE}{_NAME}(?:/[\w.-]{{1,253}}|\$)?@{_REALM}"),
    (USER, rf"{_PRINCIPAL}{_NO_SERVICE}{_NAME}(?:/[\w.-]{{1,253}})?@"),
    (SITE, rf"(?:@|krbtgt/|[Rr]ealm(?:{_IS}| ['\"]?))({_REALM})"),
    (SITE, rf"(?:{_PRINCIPAL}[\w./-]{{1,300}}@|krbtgt/)([A-Z][A-Z\d-]{{2,62}})(?![\w.-])"),
    (SITE, r"/afs/\.?((?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,12})\b"),
    (HOST, rf"\b(?:host|nfs|HTTP|ldap|cifs)/{_NAME}@[A-Z]"),
    (HOST, r"openmpi-sessions-[\w.-]{1,80}@([A-Za-z][A-Za-z\d.-]{0,80})_\d"),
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
    (USER, rf"(?:\buser_name|USER_NAME|\b[Rr]equestor|\bUid|[Uu]ser ?[Ii][Dd]){_IS}{_NAME}"),
    (
        USER,
        rf"(?:[Ss]ubmitted by:?|[Rr]unning as(?: user)?|quotas for us?e?r|publickey for) +{_NAME}",
    ),
    (USER, rf"(?:<(?:user(?:[Nn]ame)?|login|Job_Owner)>|--(?:username|uid|login)[= ]){_NAME}"),
    (USER, rf"\b(?:machine +\S+|default)\s+login +{_NAME}"),
    (USER, rf"://(?!git@|oauth2:|x-access-token:|gitlab-ci-token:){_NAME}(?::[^\s/@]{{0,200}})?@"),
    (USER, rf"\b{_TAKES_USER}\b[^\n;|&]{{0,200}}? -u ?{_NAME}"),
    (USER, rf"\b(?:ssh\b[^\n;|&]{{0,80}}? -l|su -|chown(?: -R)?(?= \S+:)) {_NAME}"),
    (USER, rf"\bkinit(?: -[lrtc] \S+| -\w+)* {_NAME}(?=@|\n)"),
    (USER, rf"{_PER_USER}([a-z][a-z\d]{{1,31}}(?:\.[a-z]+)?)(?![A-Za-z\d])"),
    (USER, rf"/{_NAME}\.keytab\b"),
    (USER, rf"(?<![\w\\])[A-Z]{{2,15}}\\(?![nrt]|x[\da-f]{{2}}|u[\da-f]{{4}}){_NAME}"),
    (ACCOUNT, rf"(?:{_GROUP_IS}|quotas for (?:grp|group) )(?=[a-z]){_NAME}"),
    (USER, rf"""\b[Uu]ser (?:['"]|(?=[a-z]+\d|\w+(?: not found| does not exist))){_NAME}"""),
    (ACCOUNT, rf"\b(?:account|project|allocation) (?=[A-Za-z-]+\d\d){_NAME}"),
    (ACCOUNT, rf"\buser \S+,? (?:and )?account {_CODE}"),
    (FOLDER, rf"(?:krb5cc_\d+_|persistent:\d+:(?!krb_)){_CODE}"),
    (FOLDER, rf"(?:git@|://)(?!github\.com)[\w.-]{{1,253}}[:/]{_NAME}/[\w./-]{{1,200}}\.git\b"),
    (
        HOST,
        rf"(?:Job ?I[Dd]{_IS}\d+|\n\d{{3,12}})(?:\[\d*\])?\.{_NO_STEP}{_NAME}\s",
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
    (FOLDER, rf"{_AREA}/{_NO_SOFTWARE}{_NO_FILE}{_NAME}"),
]
_KNOWN = [
    (HOST, r"(?<![\w.-])([A-Za-z][\w-]{0,62})\.(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,12}\b"),
    (HOST, rf"(?:://|\bssh +){_NAME}"),
]
# At some sites the level below it is a group's.
HOME = Place(USER, re.compile(rf"{_HOME}/{_NO_SOFTWARE}{_NO_WORK}{_CODE}"), "sure")
PLACES = [
    HOME,
    *(Place(kind, re.compile(form), "sure") for kind, form in _SURE),
    *(Place(kind, re.compile(form), "loose") for kind, form in _LOOSE),
    *(Place(kind, re.compile(form), "known") for kind, form in _KNOWN),
]
# Hydra's prefix, a git remote and a systemd unit look like one.
MAIL = re.compile(
    r"(?<![\w.+-])(?<!\d:)(?!mpiexec@|git@)[\w.+-]{1,64}@"
    r"((?:[\w-]{1,63}\.){1,8}(?!service)[a-z]{2,})\b(?![_@-])"
)
