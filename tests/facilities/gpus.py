"""A node with GPUs, as far as NVML shows one: the stand-in library of tests/programs/nvml.c."""

import os
import subprocess

from tests.facilities import needs
from tests.support import ROOT

MIB, GIB = 1 << 20, 1 << 30
DENIED = -1


class StandIn:
    def __init__(self, folder, *flags):
        needs.program("cc", "gcc")
        self.folder, self.library = folder, folder / "libnvidia-ml.so.1"
        self.environment = {**os.environ, "LD_LIBRARY_PATH": str(folder)}
        self.environment.pop("CUDA_VISIBLE_DEVICES", None)
        (folder / "held").mkdir(parents=True)
        compiler = ["cc", "-shared", "-fPIC", f'-DSTATE="{folder}"', *flags, "-o"]
        subprocess.run([*compiler, self.library, ROOT / "tests/programs/nvml.c"], check=True)
        subprocess.run([*compiler, folder / "libcuda.so.1", "-x", "c", os.devnull], check=True)
        self.reset()

    def reset(self, instances=(0, 0)):
        """GPUs of 16 GiB, each with so many MIG instances, or DENIED."""
        for path in (*self.folder.glob("held/*"), self.folder / "fault", self.folder / "go"):
            path.unlink(missing_ok=True)
        (self.folder / "gpus").write_text("".join(f"16384 {each}\n" for each in instances))

    def hold(self, gpu, pid, mib, instance=-1, is_client=False):
        with open(self.folder / "held" / "others", "a") as file:
            file.write(f"{gpu} {instance} {pid} {mib} {int(is_client)}\n")

    def fail(self, function, how):
        (self.folder / "fault").write_text(f"{function} {how}\n")
