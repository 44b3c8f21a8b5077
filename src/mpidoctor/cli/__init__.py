"""One module a verb: arguments and wiring."""
