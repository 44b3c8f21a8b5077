"""What a watched run needs beyond the usual when its command is a job script."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from mpidoctor.errors import InputError
from mpidoctor.launch import slurm
from mpidoctor.launch.interpose import collect
from mpidoctor.launch.kept_output import KeptOutput
from mpidoctor.launch.script import Script
from mpidoctor.record.record import Manifest


class ScriptRun:
    def __init__(self, script: Script, folder: Path) -> None:
        self._script, self._folder = script, folder
        self._batch_job: str | None = None

    def launchers_on_path(self) -> list[str]:
        """With none, the script is watched as a program, which reaches the ranks on this node."""
        named = [word for word in self._script.launcher_words if re.fullmatch(r"[\w.-]+", word)]
        return named or (["srun", "mpirun", "mpiexec"] if self._script.submitter else [])

    def overhear(self, text: bytes) -> None:
        """sbatch tells the job's id, by which its output is found afterwards."""
        if self._batch_job is None and (job := re.match(rb"(?:Submitted batch job )?(\d+)", text)):
            self._batch_job = job[1].decode()

    def add_to_record(self, manifest: Manifest, output: KeptOutput) -> None:
        with contextlib.suppress(OSError, InputError):
            submission, manifest.unwatched = collect(self._folder)
            manifest.submission = submission or manifest.submission
            manifest.unwatched += [
                f"{word}: it is called by its path, so ranks on other nodes cannot be reached"
                for word in self._script.launcher_words
                if "/" in word
            ]
            if self._script.submitter == "sbatch" and self._batch_job:
                for path in slurm.find_job(self._batch_job)[1]:
                    output.add_file(path)
