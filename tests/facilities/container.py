"""Apptainer, and an image that holds a copy of this machine's MPICH under /opt/image."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.facilities import needs, programs
from tests.facilities.guest import LAB
from tests.support import ROOT

LIBRARIES = "/opt/image/lib"
_APPTAINER = LAB / "apptainer"
_NOBODY = 65534


@dataclass(frozen=True)
class Image:
    path: Path
    # The tests' user can write here, and the container sees it.
    home: Path

    def run(self, *command):
        """Apptainer without its set-uid part does not run for root, so root becomes nobody."""
        ids = [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
        user = ["setpriv", *ids] if os.getuid() == 0 else []
        environment = {
            "PATH": f"/usr/bin:/bin:{_APPTAINER}/bin",
            "HOME": str(self.home),
            "PYTHONPATH": f"{self.home}/python:{_APPTAINER}/python",
        }
        return subprocess.run(
            [*user, *map(str, command)],
            cwd=self.home,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def mpidoctor(self, *arguments):
        done = self.run("/usr/bin/python3", "-m", "mpidoctor", *arguments)
        assert "Traceback" not in done.stderr, done.stderr
        return done


def build_image(folder, mpicc):
    if not (_APPTAINER / "installed").exists():
        needs.missing("Apptainer is not installed: scripts/install-apptainer")
    folder.chmod(0o755)
    root, home = folder / "image", folder / "home"
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp", LIBRARIES[1:]):
        (root / name).mkdir(parents=True)
    for name in ("passwd", "group", "hosts", "resolv.conf"):
        (root / "etc" / name).touch()
    files = [shutil.copy(shutil.which(name), root / "bin") for name in ("sh", "env", "sleep")]
    rpath = f"-Wl,--disable-new-dtags,-rpath,{LIBRARIES}"
    files.append(programs.build("faulty", root / "bin", [mpicc, rpath]))
    for library in _libraries(files):
        inside = Path(f"{root}{LIBRARIES if 'libmpi' in library.name else library.parent}")
        inside.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, inside)
    # The checkout and its Python may be in a folder that only their owner can enter.
    shutil.copytree(ROOT / "src", home / "python")
    if os.getuid() == 0:
        os.chown(home, _NOBODY, _NOBODY)
    image = Image(root, home)
    tried = image.run("apptainer", "exec", root, "sh", "-c", ":")
    if tried.returncode:
        needs.missing(f"Apptainer cannot start a container here: {tried.stderr.strip()}")
    return image


def _libraries(files):
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=True).stdout
    return set(map(Path, re.findall(r"(/\S+) \(0x", listing)))
