"""The memory of a larger run, predicted from the records of small ones."""
