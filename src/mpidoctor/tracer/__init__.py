"""The preload library that says which call path holds memory, and the readers of its files."""
