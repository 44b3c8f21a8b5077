"""Replace what identifies people and sites with aliases, the same one every time."""
