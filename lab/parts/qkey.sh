# The release of MPICH whose error stack hides psm3's refused Q_Key behind "Cannot allocate memory".
ensure stacks/mpich41 conda_stack mpich=4.1.2
