"""Turns the command that started an agent into the command that resumes its conversation.

The wrapper and the flags stay. The first prompt and the flags that chose a conversation go. A
command that cannot be taken apart with confidence is refused.
"""

import contextlib
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from muxcore.agent_protocol import Resuming
from muxcore.model.arguments import digest, digests
from muxcore.model.carets import squeezed

_SHELL = re.compile(r"(.*/)?(ba|da|k|z|fi)?sh")
_QUOTED = r"""'[^']*'|"(?:\\.|\$\([^()]*\)|[^"\\])*+\""""
_TOKEN = re.compile(
    rf"""(?P<skipped>\#.*?$|\\\n|\d?>+&?\s*[^\s;&|()]+)
    |(?P<word>(?:{_QUOTED}|\\.|\$\([^()]*\)|[^\s;&|<>()'"\\`])++)
    |(?P<operator>&&|\|\||\n|\S)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_ALL_ARGUMENTS = re.compile(r"\$\{?[@*]|\$argv")
_SOME_ARGUMENTS = re.compile(r"\$\{?[1-9]|\bshift\b|\bgetopts\b")


class CannotResume(Exception):
    """The reason, worded to follow "it cannot be restored, as"."""


class NothingToResume(CannotResume):
    """Nothing has been lost, as there never was a conversation to go on with."""


class Facts(NamedTuple):
    resuming: Resuming
    words: Sequence[str]  # those of `resuming`, filled in
    is_agent: Callable[[str], bool]  # does this word name the agent's program?
    script_of: Callable[[str], str | None]  # the text of the shell script that a word names
    first_prompt: str = ""  # as the conversation has it
    was_argument: bool = False  # that prompt was seen among the arguments of the agent's process


class _Word(NamedTuple):
    text: str  # without its quotes
    start: int
    end: int
    source: str


def rebuilt(argv: Sequence[str], facts: Facts) -> list[str]:
    """Raises `CannotResume`."""
    command = _rebuilt(list(argv), facts)
    is_left_in = digest(facts.first_prompt) in digests(command)
    holds_prompt = digest(facts.first_prompt) in digests(argv)
    if facts.was_argument and not (holds_prompt or any("$" in word for word in argv)):
        raise CannotResume("its wrapper gave it a first prompt, and would give that again")
    if is_left_in and " " in facts.first_prompt.strip():
        raise CannotResume("its first prompt cannot be told from the rest of its command")
    return command


def _rebuilt(argv: list[str], facts: Facts) -> list[str]:
    for index, word in enumerate(argv):
        script = facts.script_of(word)
        if facts.is_agent(word) and not _names_something_else(argv, index, facts):
            _check_script(script, facts)
            args = argv[index + 1 :]
            return [*argv[: index + 1], *facts.words, *_without(args, _unwanted(args, facts))]
        if place := _place_of_code(argv, index):
            if _ALL_ARGUMENTS.search(argv[place]) and len(argv) > place + 1:
                return [*argv[: place + 2], *_through(argv[place], argv[place + 2 :], facts)]
            return [*argv[:place], _edited(argv[place], facts), *argv[place + 1 :]]
        if script and not any(map(facts.is_agent, argv[index + 1 :])):
            if any(_place_of_code(argv, later) for later in range(index + 1, len(argv))):
                continue
            return [*argv[: index + 1], *_through(script, argv[index + 1 :], facts)]
    return [argv[0], *_through(None, argv[1:], facts)]


def _names_something_else(argv: Sequence[str], index: int, facts: Facts) -> bool:
    """As the first `bot` does in `sudo -u bot bot`."""
    is_value = index > 0 and re.fullmatch(r"-[^=]*[^-=]", argv[index - 1])
    later = (place for place in range(index + 1, len(argv)) if facts.is_agent(argv[place]))
    has_better = index > 0 and any(is_value or argv[place - 1] == "--" for place in later)
    return has_better or "=" in argv[index]


def _place_of_code(argv: Sequence[str], index: int) -> int | None:
    """Where the code is, if a shell with `-c` stands at the index."""
    for place in range(index + 1, len(argv) - 1) if _SHELL.fullmatch(argv[index]) else ():
        if re.fullmatch(r"-[a-z]*c[a-z]*", argv[place]):
            return place + 1
        if not argv[place].startswith("-") and not argv[place - 1].endswith("o"):  # -o pipefail
            break
    return None


def _parsed(args: Sequence[str], resuming: Resuming) -> Iterator[tuple[str | None, range]]:
    """Each option's name, or None for an operand, with the places of its words."""
    index = 0
    while index < len(args):
        word, end = args[index], index + 1
        if word == "--":
            yield word, range(index, len(args))
            return
        name, equals, _ = word.partition("=")
        is_option = bool(re.fullmatch(r"--?[^\s-]\S*", name))
        if is_option and not name.startswith("--") and name not in resuming.switches:
            name, equals = _short_option(name, resuming, equals)
        while is_option and not equals and name not in resuming.switches and end < len(args):
            if args[end].startswith("-") or (end > index + 1 and name not in resuming.lists):
                break
            end += 1
        yield name if is_option else None, range(index, end)
        index = end


def _short_option(word: str, resuming: Resuming, equals: str) -> tuple[str, str]:
    """`-rID` is `-r` with its value. In `-yc`, one option may have to go and the other to stay."""
    known = (*resuming.dropped, *resuming.one_shot)
    if len(word) == 2 or word in known:
        return word, equals
    if word[:2] in resuming.switches:
        if any(f"-{letter}" in known for letter in word[1:]):
            raise CannotResume(f"{word} joins several options")
        return word, "=" if f"-{word[-1]}" in resuming.switches else equals
    return (word[:2], "=") if word[:2] in known else (word, equals)


def _unwanted(args: Sequence[str], facts: Facts, *, with_operands: bool = True) -> set[int]:
    """The places of the prompt, and of the options that choose a conversation."""
    resuming, found = facts.resuming, set[int]()
    parts = list(_parsed(args, resuming))
    verb = next((args[places[0]] for name, places in parts if name is None), None)
    for word in (verb, *(name for name, _ in parts)):
        if word in resuming.one_shot:
            raise NothingToResume(f"it was started with {word}, which is not for resuming")
    for name, places in parts:
        is_operand = name in (None, "--")
        if (
            name in resuming.dropped
            or (is_operand and with_operands and not resuming.keeps_operands)
            or (is_operand and _is_prompt(args[places[-1]], facts))
        ):
            found.update(places)
    if args and verb is None and _is_prompt(args[-1], facts) and " " in args[-1]:
        found.add(len(args) - 1)  # it follows a switch that the plugin does not know
    return found


def _without(args: Sequence[str], places: set[int]) -> list[str]:
    return [word for place, word in enumerate(args) if place not in places]


def _is_prompt(word: str, facts: Facts) -> bool:
    return bool(squeezed(word)) and squeezed(word) == squeezed(facts.first_prompt)


def _through(script: str | None, args: Sequence[str], facts: Facts) -> list[str]:
    """The arguments for a wrapper that starts the agent. It may use the first of them itself."""
    _check_script(script, facts)
    passes_all = script is not None and not _SOME_ARGUMENTS.search(script)
    kept = _without(args, _unwanted(args, facts, with_operands=passes_all))
    for name, places in _parsed(kept, facts.resuming):
        word = kept[places[-1]]
        may_be_prompt = re.search(r"\s|^[/@]", word) or word in facts.first_prompt.split()
        if name in (None, "--") and may_be_prompt and not facts.resuming.keeps_operands:
            raise CannotResume("one of its wrapper's arguments may be a prompt")
    return [*kept, *facts.words]


def _check_script(script: str | None, facts: Facts) -> None:
    if script is None:
        return
    if not _ALL_ARGUMENTS.search(script):
        raise CannotResume('its wrapper does not pass its arguments on with "$@"')
    for words, _ in _commands(script):
        if any(_ALL_ARGUMENTS.search(word.source) for word in words):
            args = _arguments(words, facts) or []
            texts = [word.text for word in args]
            added = (args[place].source for place in _unwanted(texts, facts))
            if any(not re.fullmatch(r'"?\$\{?([@*]|[^\W\d])[^\s(]*', each) for each in added):
                raise CannotResume("its wrapper gives it a prompt, or chooses its conversation")


def _edited(code: str, facts: Facts) -> str:
    """A shell's command line, with only the agent's own arguments changed."""
    commands = list(_commands(code))
    runs = [each for each in commands if _arguments(each[0], facts) is not None]
    if not runs and len(commands) == 1:  # it may run a wrapper
        with contextlib.suppress(ValueError):
            if not re.search(r"[$`~*?=<>]", code):
                return shlex.join(_rebuilt(shlex.split(code), facts))
    if len(runs) != 1:
        raise CannotResume("its shell command does not name the agent exactly once")
    [(words, is_fed)] = runs
    if is_fed:
        raise CannotResume("its shell command may give it a prompt on its standard input")
    args = _arguments(words, facts) or []
    program = words[-len(args) - 1]
    _check_script(facts.script_of(program.text), facts)
    gone = [args[place] for place in sorted(_unwanted([word.text for word in args], facts))]
    for word in gone:
        is_only_prompt = word is gone[-1] and word.source.startswith('"') and facts.first_prompt
        if "$" in re.sub("^'[^']*'", "", word.source) and not is_only_prompt:
            raise CannotResume(f"{word.source[:40]} in its command may hold flags or a prompt")
    for word in reversed(gone):
        code = code[: word.start].rstrip(" ") + code[word.end :]
    return f"{code[: program.end]} {shlex.join(facts.words)}{code[program.end :]}"


def _arguments(words: Sequence[_Word], facts: Facts) -> Sequence[_Word] | None:
    """The agent's, if this command runs the agent."""
    texts = [word.text for word in words]
    if texts[0] in ("cd", "echo", "mkdir", "printf", "test", "[", "which"):
        return None
    for index, text in enumerate(texts):
        if facts.is_agent(text) and not _names_something_else(texts, index, facts):
            return words[index + 1 :]
    return None


def _commands(code: str) -> Iterator[tuple[list[_Word], bool]]:
    """The words of each simple command, and whether a pipe or a file may be its input."""
    words, is_fed = list[_Word](), False
    for token in _TOKEN.finditer(f"{code}\n"):
        if source := token["word"]:
            words.append(_Word(_unquoted(source), *token.span(), source))
        elif token["operator"] in ("<", "`"):
            is_fed = True
        elif token["operator"]:
            if words:
                yield words, is_fed
            words, is_fed = [], token["operator"] == "|"


def _unquoted(source: str) -> str:
    with contextlib.suppress(ValueError):
        return " ".join(shlex.split(source))
    return source
