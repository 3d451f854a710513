"""Which words of a command a shell or an interpreter would read as code."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
    """The script, made to pass on its message. None if the message would be run or lost."""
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


class _Syntax(NamedTuple):
    code: str  # the options whose value is code
    valued: str = ""  # other options that take a value
    attached: str = ""  # options that take the rest of their own word, and never the next
    last: str = ""  # options after which all words are the program's own
    files: str | None = None  # if given, the first operand is code unless one of these names a file
    mixes: bool = False  # options may follow operands
    pairs: str = ""  # options that take two values


_INTERPRETERS = {
    r"i?python|pypy": _Syntax("-c", "-W -X", last="-c -m"),
    r"node(js)?|bun|tsx|ts-node": _Syntax("-e -p --eval --print eval exec", "-r -C"),
    r"deno": _Syntax("eval --eval", "-c -L"),
    r"perl": _Syntax("-e -E -M -m -F", "-I", attached="-i -x -D -V"),
    r"j?ruby": _Syntax("-e", "-r -I -C -E", attached="-i -x -F -K -W"),
    r"php": _Syntax("-r -B -R -E --run --process-begin --process-code --process-end", "-c -d -z"),
    r"lua(jit)?": _Syntax("-e", "-l -j"),
    r"R|Rscript|osascript|elixir|groovy": _Syntax("-e --eval", "-l -r -s"),
    r"julia": _Syntax("-e -E --eval --print", "-t -p -L -J"),
    r"expect|guile": _Syntax("-c", "-l -L"),
    r"fish": _Syntax("-c -C --command --init-command", "-d -o -p -f"),
    r"nu": _Syntax("-c -e --commands --execute", "-m -I"),
    r"env": _Syntax("-S --split-string", "-u -C"),
    r"[gmn]?awk": _Syntax(
        "-e --source", "-F -v -i -l -W --assign --field-separator", files="-f -E --file --exec"
    ),
    r"g?sed": _Syntax("-e --expression", "-l --line-length", "-i", files="-f --file", mixes=True),
    r"jq": _Syntax(
        "", "-L --indent", files="-f --from-file", pairs="--arg --argjson --slurpfile --rawfile"
    ),
}
_NAMES = re.compile("|".join(f"(?P<n{n}>{name})[0-9.]*" for n, name in enumerate(_INTERPRETERS)))
_SYNTAXES = {f"n{n}": syntax for n, syntax in enumerate(_INTERPRETERS.values())}

# Programs that run a command which is among their arguments.
_WRAPPERS = re.compile(
    r"env|sudo|doas|g?timeout|nice|ionice|chrt|taskset|nohup|setsid|stdbuf|time|xargs|find|flock"
    r"|busybox|chroot|unshare|runuser|systemd-run|caffeinate|docker|podman|kubectl|ssh|parallel"
    r"|uvx?|poetry|pipenv|pixi|conda|(micro)?mamba|mise|direnv|nix|npx|bundle|watch|(ba|da|z)?sh"
)
_POWERSHELL = re.compile(r"(pwsh|powershell)(\.exe)?")
_POWERSHELL_CODE = re.compile(r"--?(c|co|com|comm|comma|comman|command|cwa|commandwithargs)", re.I)


def code_in(argv: Sequence[str]) -> Iterator[str]:
    """The words that are read as code, as in `env A=1 python3 -uc CODE`."""
    names = [os.path.basename(word) for word in argv]
    is_wrapped = bool(names and _WRAPPERS.fullmatch(names[0]))
    for position, name in enumerate(names):
        rest = (argv[later] for later in range(position + 1, len(argv)))
        if _POWERSHELL.fullmatch(name) and any(map(_POWERSHELL_CODE.fullmatch, rest)):
            yield from rest  # which it joins into one script
        elif found := _NAMES.fullmatch(name):
            syntax = _SYNTAXES[str(found.lastgroup)]
            # In `grep sed FILE`, no option shows that the word is not a program.
            if syntax.files is None or position == 0 or is_wrapped:
                yield from _code_among(rest, syntax)


def _code_among(words: Iterator[str], syntax: _Syntax) -> Iterator[str]:
    code, files = syntax.code.split(), (syntax.files or "").split()
    valued = {*code, *files, *syntax.valued.split(), *syntax.pairs.split(), *syntax.last.split()}
    operands: list[str] = []
    operand_is_code, may_be_value = syntax.files is not None, False
    for word in words:
        if word == "--":
            operands.append(next(words, ""))
            break
        if word in code and not word.startswith("-"):  # a subcommand, as in `deno eval CODE`
            yield from _after_subcommand(words)
            return
        if not word.startswith("-"):
            operands.append(word)
            if not (syntax.mixes or may_be_value):
                break
            may_be_value = False
            continue
        option, value = _option_in(word, valued, syntax.attached.split())
        may_be_value = option not in valued and word.startswith("--") and "=" not in word
        if option not in valued:
            continue
        if (option, value) == ("-p", "e"):  # Node's one cluster
            value = None
        value = next(words, "") if value is None else value
        if option in code:
            yield value
            if value in code:  # as in `node -p -e CODE`
                yield next(words, "")
        elif option in syntax.pairs.split():
            next(words, None)
        if option in syntax.last.split():
            return
        operand_is_code = operand_is_code and option not in (*code, *files)
    if operand_is_code:
        yield from operands[:1]


def _after_subcommand(words: Iterator[str]) -> Iterator[str]:
    """The first operand, with any words before it that may be the values of options."""
    previous = ""
    for word in words:
        yield word
        if not (word.startswith("-") or previous.startswith("-")):
            return
        previous = word


def _option_in(word: str, valued: set[str], attached: Sequence[str]) -> tuple[str, str | None]:
    """The option in a word that takes a value, and that value if the word holds it too."""
    if word.startswith("--"):
        option, equals, value = word.partition("=")
        return option, value if equals else None
    for position, letter in enumerate(word[1:], 2):
        if (option := f"-{letter}") in valued or option in attached:
            return option, word[position:] or None
    return word, None
