"""Take the stacks of a node's ranks without changing them. docs/stacks.md has the method."""
