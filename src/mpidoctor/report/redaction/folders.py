"""The levels of a path that may name a project, a group or a user.

Every site has a layout of its own, so none is listed. What is known is where software lies, and
the words for storage. Any other level near the top of a path may be somebody's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

_PATH = re.compile(
    r"(?:(?<![\w./~)}*-])|(?<=\s-[ILBo])|(?<=file://)|(?<=\\[nt]))(?:/[\w.+@=-]{1,255}(?<!=)/?(?=/)"
    r"|/[\w.+@-]{1,255}){2,40}"
)
_LEVEL = re.compile(r"[^/]*[^/.]")
_SYSTEM = re.compile(
    r"/(?:usr|opt|lib\w{0,3}|s?bin|etc|proc|sys|dev|run|var|boot|root|snap|nix|gnu|cvmfs|builddir"
    r"|path|include|src)/"
)
_TEMPORARY = re.compile(r"(?:/var|/usr|/local|/private)?/tmp/|/dev/shm/")
_SITES_OWN = re.compile(
    r"/(?:usr|var|opt)/(?:workspace|WS\d|scratch\w*|(?:spool/)?mail|work|nfs|projects?|groups?)/"
    r"|/run/media/"
)
_HOME = re.compile(r"/(?:homes?\d*|[Uu]sers|u\d?)(?:/\w)?/([a-z][\w.-]{2,80})/(?!\d{1,5}/)")
_PLAIN_LOGINS = ("user", "test", "admin", "ubuntu", "centos", "rocky")
_LOGIN = re.compile(r"[a-z][a-z\d._]{2,20}")
_NUMBERED_LOGIN = re.compile(r"[a-z]{1,12}\d{1,8}(?:[a-z]{1,4}\d{0,3})?")
_PEOPLES = re.compile(r"users?|homes?|people|staff|proj(?:ects?)?|groups?|labs?|scratch", re.I)
_STORAGE = re.compile(
    r"(?:[a-z]{0,4}(?:home|scratch|work|data|store|proj|lustre)s?|lus|gpfs|beegfs|[a-z]{0,3}fs|fsx"
    r"|ceph|vast|weka|daos|panasas|isilon|mnt|media|net|vol|export|storage|global|cluster|shared?"
    r"|pool|tank|disk|nobackup|archive|ws|workspaces?|projects?|projappl|groups?|labs?|j?users|user$"
    r"|people|staff|cdirs|nas|ssd|nvme|flash|temp|tmp)(?:[_-]?\d[\d.]*)?",
    re.I,
)
# Large sites sort folders by a letter, a number or a hash first.
_SORTING = re.compile(r"[^\W\d]\d{0,2}|[\da-f]{2}|\d\w|sd|[\d._-]+")
# Below these, folders are named after programs.
_TREE = re.compile(
    r"\.?(?:apps?|appl|sw|soft|software|packages|pkgs?|modules?|modulefiles|easybuild|eb|opt|usr"
    r"|spack[\w.-]*|(?:ana|mini|micro)?(?:conda|mamba|forge)\d?|v?envs?|(?:site|dist)-packages"
    r"|s?bin|lib(?:64|exec)?|include|c?src|build|install|compilers?|linuxbrew)|\..*",
    re.I,
)
_VERSION = re.compile(r"\d\.\d")
_BUILT = re.compile(r"/(?:src|build|install|lib|lib64|include)\b")
_RELEASE = re.compile(r"/v?\d+\.\d[\w.+-]*/(?:bin|lib|lib64|include|share)\b")
_GROUP = re.compile(r".*(?:lab|group|grp|dept|proj|project)s?|(?:pi|grp|lab|def|p)[-_].*")
_FILE = re.compile(
    r".+\.(?:[a-zA-Z]|[a-zA-Z]+\d+|\d+|out|err|log|txt|dat|in|inp|nml|nc|sh|py|cc|cpp|cxx|hpp|cu|so"
    r"|exe|sif|img|json|ya?ml|toml|xml|ini|cfg|conf|csv|gz|tgz|tar|zip|bin|pt|npy|bp|tpr|slurm|pbs)"
)
_LAUNCHED = (
    r"\b(?:mpirun|mpiexec|srun|aprun|jsrun|ibrun)[\w.]{0,12}(?: -\S+(?: [^\s/.-]\S*)?){0,30}"
    r"(?<!dir)(?<! -D)(?<!-wd)(?<!prefix) /\S{0,400}/"
)
_IN_A_FRAME = r"(?=\(\w{0,200}\+0x|(?:\(\))? ?\[0x|: (?:error while|symbol lookup))"
_PROGRAM = re.compile(
    r"(?:(?<![\w.])\./|/s?bin/|^\++ |\$ )([A-Za-z][\w+-]{0,60})(?![\w/+@-])"
    rf"|{_LAUNCHED}([\w+-]{{1,60}})(?!\S)|/([\w+-]{{1,60}}){_IN_A_FRAME}"
    r"|/lib(\w{1,60})\.(?:so|a)\b|/(?:opt|apps|software|sw)/([A-Za-z][\w+-]{0,60})/v?\d"
    r"|(?<![\w/.-])([A-Za-z][\w+-]{0,60})[/@]v?\d+\.\d+(?!\.\d+\.\d)",
    re.MULTILINE,
)
_DEEPEST, _MOST_OWNERS = 9, 4


class Folder(NamedTuple):
    name: str
    # Whether it is so likely somebody's name that it should go from sentences too.
    is_telling: bool


def programs_in(text: str) -> set[str]:
    """Return the names that a text uses for commands, libraries and modules, in lower case."""
    return {"".join(groups).lower() for groups in _PROGRAM.findall(text)}


def folders_in(
    text: str, is_ordinary: Callable[[str], bool], is_login: Callable[[str], bool]
) -> Iterator[Folder]:
    """Yield the folders that may be somebody's. Those below a known login are that user's own."""
    for path in _PATH.finditer(text):
        if temporary := _TEMPORARY.match(path[0]):
            yield from _temporary(path[0][temporary.end() :], is_ordinary)
        else:
            yield from _owners(path, is_ordinary, is_login)


def with_levels_changed(text: str, change: Callable[[str], str]) -> str:
    """Return the text with a change made to each level at which an owner may stand."""

    def in_path(path: re.Match[str]) -> str:
        changed = path[0]
        for level in reversed(list(_levels(changed))):
            changed = changed[: level.start()] + change(level[0]) + changed[level.end() :]
        return changed

    return _PATH.sub(in_path, text)


def _levels(path: str) -> Iterator[re.Match[str]]:
    """Yield the levels below the mount point that are not in a tree of software."""
    top = _TEMPORARY.match(path) or _SITES_OWN.match(path)
    if not top and _SYSTEM.match(path):
        return
    in_tree = False
    for level in islice(_LEVEL.finditer(path, top.end() if top else 0), _DEEPEST):
        if _STORAGE.fullmatch(level[0]):
            in_tree = in_tree and not _PEOPLES.fullmatch(level[0])
        elif _VERSION.search(level[0]) or _RELEASE.match(path, level.end()):
            return
        elif _TREE.fullmatch(level[0]):
            in_tree = True
        elif not in_tree and level.start() > 1:
            yield level


def _owners(
    path: re.Match[str], is_ordinary: Callable[[str], bool], is_login: Callable[[str], bool]
) -> Iterator[Folder]:
    owners: list[str] = []
    home = _HOME.search(path[0])
    # A home's own name may be a word, but under most words lie other people's homes.
    is_home = home and (home[1] in _PLAIN_LOGINS or not is_ordinary(home[1]))
    home_end = home.end() if home and is_home and not _GROUP.fullmatch(home[1]) else len(path[0])
    for level in _levels(path[0]):
        name, rest = level[0], path[0][level.end() :]
        if is_login(name) or len(owners) == _MOST_OWNERS:
            return
        if _SORTING.fullmatch(name) or is_ordinary(name):
            continue
        if not rest.strip(".") and _FILE.fullmatch(name):
            return
        if level.start() < home_end:
            above = path[0][: level.start()].rstrip("/").rpartition("/")[2]
            yield Folder(name, _is_telling(name, above, owners))
        elif _may_be_a_member(name, level.start() == home_end) and not _BUILT.match(rest):
            yield Folder(name, False)
        owners.append(name)


def _may_be_a_member(name: str, is_next: bool) -> bool:
    """Return whether a level below a home looks like a login: the home may be a department's."""
    return bool(_NUMBERED_LOGIN.fullmatch(name) or (is_next and _LOGIN.fullmatch(name)))


def _is_telling(name: str, above: str, owners: list[str]) -> bool:
    """Return whether the level is one for owners. Further down lie runs, named by any word."""
    if not owners or len(above) <= 2 or _PEOPLES.fullmatch(above):
        return True
    is_group = _GROUP.fullmatch(owners[-1]) or re.search(r"\d{3}", owners[-1])
    return bool((is_group and len(owners) <= 2) or _NUMBERED_LOGIN.fullmatch(name))


def _temporary(below: str, is_ordinary: Callable[[str], bool]) -> Iterator[Folder]:
    """Yield the name that a temporary folder begins with. Programs begin theirs with their own."""
    top, slash, _ = below.partition("/")
    name = re.split(r"[-_@]|\.(?![a-z])", top)[0]
    is_random = name.startswith("tmp") or not name.islower()
    is_only_numbered = not top[len(name) :].strip("-_.0123456789")
    is_file = not slash and (_FILE.fullmatch(top) or not is_only_numbered)
    if not (is_random or is_file or _SORTING.fullmatch(name) or is_ordinary(name)):
        yield Folder(name if is_only_numbered else top, is_only_numbered)
