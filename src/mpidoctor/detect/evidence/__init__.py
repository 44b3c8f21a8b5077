"""A case, parsed into what the detectors read. Nothing here weighs a cause."""
