"""The one watcher of a node: it samples the ranks and takes their state when they die."""
