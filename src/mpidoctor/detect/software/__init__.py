"""Whether the program, its libraries, the launcher and the container fit together."""
