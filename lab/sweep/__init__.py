"""Run real MPI stacks under injected faults, and keep the distinct logs in tests/sweep."""
