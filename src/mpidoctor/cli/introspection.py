"""Read a parser back, for which argparse has no public interface."""

from __future__ import annotations

import argparse


def arguments_of(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    """All but the verbs, --help and those that --help hides."""
    others = (argparse._SubParsersAction, argparse._HelpAction)
    return [
        action
        for action in parser._actions
        if not isinstance(action, others) and action.help != argparse.SUPPRESS
    ]


def verbs_of(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    (verbs,) = (each for each in parser._actions if isinstance(each, argparse._SubParsersAction))
    return verbs.choices
