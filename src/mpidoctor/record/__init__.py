"""The types of evidence and of a diagnosis."""
