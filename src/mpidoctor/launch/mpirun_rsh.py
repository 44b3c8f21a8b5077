"""Write the arguments of MVAPICH's mpirun_rsh so that it reads them as they are meant."""

from __future__ import annotations

import shlex

from mpidoctor.errors import InputError
from mpidoctor.launch.options import HOST_WORDS, SETTING_WORD, Option, Segment, host_word_count

# A first word with "=" tells mpirun_rsh that no hosts follow.
NO_HOSTS = "MPIDOCTOR_NO_HOST_WORDS=1"


def setting(name: str, value: str, options: list[Option]) -> Option:
    """mpirun_rsh pastes the value into a command for the remote shell."""
    word = f"{name}={_passable(value, shlex.quote(value), options)}"
    return Option([word], SETTING_WORD, (word,))


def arguments(segment: Segment, program: list[str]) -> list[str]:
    """With `program` for the segment's own, whose words stay as they were typed."""
    options, own = segment.options, segment.program
    added = len(program) - len(own) if own and program[-len(own) :] == own else len(program)
    # It puts each word between single quotes, and escapes nothing.
    quoted = [_passable(word, word.replace("'", r"'\''"), options) for word in program[:added]]
    count = host_word_count(options)
    # The number of ranks may have been lowered since the hosts were read.
    named = [
        word
        for option in options
        if option.name
        for word in (option.words[:count] if option.name == HOST_WORDS else option.words)
    ]
    rest = [word for option in options if not option.name for word in option.words]
    rest += quoted + program[added:]
    is_settled = any(option.name in (HOST_WORDS, SETTING_WORD) for option in options)
    return named + ([NO_HOSTS] if not is_settled and 0 < count < len(rest) else []) + rest


def _passable(word: str, escaped: str, options: list[Option]) -> str:
    """Some ways of starting quote words otherwise, or part them at commas."""
    for option in options:
        through_srun = option.name == "launcher" and option.values == ("srun",)
        is_plain = shlex.quote(word) == word and not (through_srun and "," in word)
        if (through_srun or option.name in ("fastssh", "sg")) and not is_plain:
            raise InputError(
                f"with {shlex.join(option.words)}, mpirun_rsh would break up the words that "
                "mpidoctor adds; leave that option out"
            )
    return escaped
