"""Real programs at a chosen size. Each function writes the input into a folder, and returns the
program's command line with the work as its user would count it."""

import subprocess

_MELT = """
units lj
lattice fcc 0.84
region all block 0 {cells} 0 {cells} 0 {cells}
create_box 1 all
create_atoms 1 box
mass 1 1
velocity all create 2.0 4711
pair_style lj/cut 2.5
pair_coeff * * 1 1
fix move all nve
run {steps}
"""
_WATER = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
SOL {molecules}
"""
_DYNAMICS = """
integrator = md
dt = 0.0005
nsteps = 2
coulombtype = PME
rcoulomb = 1.0
rvdw = 1.0
"""
_MOLECULES_A_BOX = 216


def lammps(folder, cells, steps=2):
    """A Lennard-Jones melt in a cube of so many lattice cells a side. The work is atoms."""
    (folder / "in.melt").write_text(_MELT.format(cells=cells, steps=steps))
    return ["lmp", "-in", "in.melt", "-log", "none"], 4 * cells**3


def gromacs(folder, boxes):
    """Water with PME, in a cube of so many of GROMACS's own boxes a side. The work is atoms."""
    molecules = _MOLECULES_A_BOX * boxes**3
    (folder / "topol.top").write_text(_WATER.format(molecules=molecules))
    (folder / "grompp.mdp").write_text(_DYNAMICS)
    source = "/usr/share/gromacs/top/spc216.gro"
    stack = ["genconf", "-f", source, "-nbox", *[str(boxes)] * 3, "-o", "conf.gro"]
    for tool in stack, ["grompp", "-maxwarn", "2"]:
        subprocess.run(["gmx", "-quiet", *tool], cwd=folder, capture_output=True, check=True)
    return ["gmx_mpi", "-quiet", "mdrun", "-ntomp", "1", "-notunepme", "-noconfout"], 3 * molecules
