# The oldest pair on conda-forge, whose UCX relies on Open MPI to hear of unmaps.
ensure stacks/ompi411 conda_stack openmpi=4.1.1 ucx=1.9.0=h13c9de0_0
