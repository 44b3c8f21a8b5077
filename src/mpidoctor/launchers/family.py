"""What a family of launchers does. The defaults suit any launcher; a family overrides the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import LauncherOptions
from mpidoctor.launchers.hosts import named_hosts
from mpidoctor.launchers.lookup import EXEC
from mpidoctor.launchers.options import MARK, Option, Segment

SEPARATOR = ":"
# Given a segment's program, returns what its ranks are to run instead.
ProgramMaker = Callable[[list[str]], list[str]]


class Family:
    """Launchers with one syntax and one way to pass on settings. Their options are data."""

    # As in a knowledge entry's `family` and in a record.
    name = ""
    # What its launchers are usually called.
    command = ""
    # Whether it comes with a scheduler, and so with no MPI library or compiler of its own.
    belongs_to_scheduler = False
    # Variables that only the launcher reads, which a container therefore does not need.
    launcher_only_prefixes: tuple[str, ...] = ()
    # The option for the number of nodes.
    nodes_option: str | None = None
    # The option for the ranks' working folder.
    folder_option = "wdir"
    # The variable from which a rank learns all the nodes that the launcher chose.
    node_list_variable: str | None = None
    # A pattern for what the launcher, when asked to, puts before each line of a rank's output.
    output_label: bytes | None = None

    def split_segments(self, arguments: list[str]) -> list[list[str]]:
        """Return the arguments of each program on the line."""
        parts: list[list[str]] = [[]]
        for place, word in enumerate(arguments):
            if word == SEPARATOR and self.is_separator(parts[-1], arguments[place + 1 :]):
                parts.append([])
            else:
                parts[-1].append(word)
        if len(parts) > 1 and not all(parts):
            raise InputError(f"the command line has nothing on one side of a {SEPARATOR!r}")
        return parts

    def is_separator(self, before: list[str], after: list[str]) -> bool:
        """Return whether a colon between these words starts a new segment."""
        return True

    def read_operands(self, segment: Segment, is_marked: bool) -> Segment:
        """Move the launcher's words that have no dash from the program to the options."""
        return segment

    def shares_program(self, segments: list[Segment]) -> bool:
        """Return whether a segment without a program runs that of a later one."""
        return False

    def hosts(self, options: list[Option], known: LauncherOptions) -> list[str]:
        """Return the nodes that the options name."""
        return named_hosts(options, known.hosts, known.host_file)

    def write_arguments(self, segments: list[Segment], make: ProgramMaker) -> list[str]:
        """Return the launcher's arguments, with each program replaced by `make(program)`."""
        words = []
        for place, segment in enumerate(segments):
            if place:
                words.append(SEPARATOR)
            words += [word for option in segment.options for word in option.words]
            if segment.program or not self.shares_program(segments):
                words += make(list(segment.program))
        return words

    def start_code(self, segment: Segment, environment: Mapping[str, str]) -> str:
        """Return shell code that starts "$@" as the launcher would have started it."""
        return EXEC

    def search_folders(self, segment: Segment, path: list[str]) -> list[str]:
        """Return where the launcher looks for a program, given the folders of PATH."""
        return path

    def naming_options(
        self, segments: list[Segment], environment: Mapping[str, str]
    ) -> list[Option]:
        """Return the options that keep the job's name, which would otherwise be our shell's."""
        return []

    def sends_program(self, options: list[Option], environment: Mapping[str, str]) -> bool:
        """Return whether the launcher copies the program to the nodes."""
        return False

    def variable_set_by(self, option: Option, known: LauncherOptions) -> str | None:
        """Return the name of the variable that an option sets or stands for."""
        if option.name in known.sets and option.values:
            return known.sets[option.name] + option.values[0].partition("=")[0]
        return known.stands_for.get(option.name)

    def launcher_settings(self, settings: dict[str, str]) -> dict[str, str]:
        """Return the settings that belong in the launcher's own environment."""
        return settings

    def forward(
        self, segment: Segment, settings: dict[str, str], variables: Mapping[str, str]
    ) -> Segment:
        """Return the segment with what it takes for the settings to reach its ranks.

        `variables` is the launcher's environment. Those that its options set are in it by name.
        """
        # Whatever a launcher does with its environment, it can run env.
        env = Option(["env", *(f"{name}={value}" for name, value in settings.items())])
        return Segment([*segment.options, env], segment.program)

    def spell_own_setting(self, name: str, value: str) -> str | None:
        """Return the advice for a setting that only this family has, whatever the job's family."""
        return None

    def spell_option(self, name: str, value: str) -> str | None:
        """Return the option that advice shows for a setting, or None if an export will do."""
        return None

    def spell_command(self, options: str) -> str:
        """Return the command line that advice shows around such options."""
        return f"{self.command} {options} ..."


class UnknownFamily(Family):
    """Stands in for the family of a launcher that we do not know, and of a plain program."""

    def is_separator(self, before: list[str], after: list[str]) -> bool:
        # To such a launcher a colon may be a plain word.
        return MARK in before and MARK in after
