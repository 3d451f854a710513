"""What a shell would make of a plan's commands."""

import os
import re
from collections.abc import Sequence

_SHELLS = re.compile(r"(a|ba|c|da|fi|k|mk|ok|tc|ya|z|xon|pw|elvi)?sh|ksh93|nu|su|script|flock")
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*|--?[cC]ommands?(=.*)?", re.DOTALL)
_OPTION_WITH_VALUE = re.compile(r"[-+][a-z]*[oO]")

_QUOTED = re.compile(r"""\\.|'[^']*+'|"(?:\\.|[^"\\]++)*+\"""", re.DOTALL)
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED.pattern}|`[^`]*+`|(?<!\S)#[^\n]*+", re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(\([^()]*+\)\)|\$\([^()]*+\)|\$\{[^{}]*+\}")
_REDIRECTION = re.compile(r"(?<!\d)\d*+[<>]++[&|]?\s*+[^\s;&|]*+")
_ENDS_A_BLOCK = {"}", "fi", "done", "esac"}
_RUNS_THE_REST = {"!", ".", "command", "env", "eval", "exec", "nohup", "sudo", "time"}


def scripts_in(argv: Sequence[str]) -> Sequence[str]:
    """The words that a shell reads as code, as in `env A=1 bash -lc SCRIPT`."""
    scripts, words = [], iter(argv)  # each search goes on from where the one before stopped
    while shell := next(filter(_SHELLS.fullmatch, map(os.path.basename, words)), None):
        scripts.append(next(filter(_SCRIPT_OPTION.fullmatch, words), ""))
        for word in words:
            if _OPTION_WITH_VALUE.fullmatch(word):
                next(words, None)
            elif not word.startswith(("-", "+")):
                scripts.append(word)
                if shell != "pwsh":  # which joins all the rest to its script
                    break
    return scripts


def taking_a_message(script: str) -> str | None:
    """The script, using its first argument. None if adding that would run it or lose it."""
    expanded = _QUOTED.sub(lambda found: found[0] if found[0][0] == '"' else "x", script)
    if re.search(r"\$\{?[1@*]", expanded):
        return script
    return f'{script.rstrip()} "$@"' if _ends_in_arguments(script.rstrip()) else None


def _ends_in_arguments(script: str) -> bool:
    """Whether one more word would be an argument of a program."""
    bare = _QUOTED_OR_COMMENT.sub(lambda found: ";" if found[0][0] == "#" else "x", script)
    if re.search(r"(?<!\|)\|(?!\|)|[;&|<>\\]\Z|['\"`]", bare):
        return False
    last_line = script.rpartition("\n")[2].strip()
    if last_line in re.findall(r"""<<-?\s*+['"\\]?(\w++)""", script):  # it ends a here-document
        return False
    for _ in range(3):  # they may be nested
        bare = _SUBSTITUTION.sub("x", bare)
    last_command = re.split(r"[;&|\n]", _REDIRECTION.sub(" ", bare))[-1]
    words = [word for word in last_command.split() if not re.match(r"\w++=", word)]
    is_compound = re.search("[()]", last_command) or _ENDS_A_BLOCK.intersection(words[:1])
    return not is_compound and not _RUNS_THE_REST.issuperset(words)
