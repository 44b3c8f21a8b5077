"""The failures that we expect. Anything else is a bug and keeps its traceback."""


class MpidoctorError(Exception):
    """The work could not be done. The message names the cause."""

    exit_status = 2

    def lines(self) -> list[str]:
        return [str(self)]


class InputError(MpidoctorError):
    """A file, option or fact from the user cannot be used."""


class DiskError(InputError):
    """A record cannot be written."""


class LaunchError(InputError):
    """A launcher did not do its part, and said why in its own lines."""

    def __init__(self, problem: str, said: list[str]) -> None:
        super().__init__(f"{problem}. The launcher said:" if said else problem)
        self._said = said

    def lines(self) -> list[str]:
        return [str(self), *(f"  {line}" for line in self._said)]


class StartError(MpidoctorError):
    """A job could not be started. The status is that of env and timeout."""

    exit_status = 125


class KnowledgeError(MpidoctorError):
    """A knowledge file is not valid. The message has a line for each problem."""

    def lines(self) -> list[str]:
        return str(self).splitlines()


class UnrecordedError(MpidoctorError):
    """The job has run, and its own status is ours."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.exit_status = status
