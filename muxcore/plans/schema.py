"""Every key of a plan, and each kind of value. The parser and the JSON Schema come from these."""

import difflib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple, NoReturn, get_args, get_origin

from muxcore.agent_protocol import PermissionLevel
from muxcore.errors import BadInput, BadPlan
from muxcore.launches.search import compiled
from muxcore.model.options import (
    LONGEST_NAME,
    Declared,
    LaunchOptions,
    declared,
    is_good_name,
    seconds,
)
from muxcore.model.plans import Argv, Background, OnFail, OnInterrupt
from muxcore.plans.code import taking_a_message

MOST_PARALLEL = 200

Schema = dict[str, Any]
Reader = Callable[[Any, str], Any]  # takes a value and its key, and raises `BadInput`


class Kind(NamedTuple):
    read: Reader
    schema: Schema


Keys = Mapping[str, tuple[Kind, str]]  # with a description of each


def read_table(values: Mapping[str, Any], keys: Keys, place: str) -> dict[str, Any]:
    for key in values:
        if key not in keys:
            advice = suggest(key, keys) or f"The keys here are: {', '.join(keys)}"
            refuse(place, f"unknown key {quoted(key)}. {advice}")
    try:
        return {key: keys[key][0].read(value, key) for key, value in values.items()}
    except BadInput as error:
        refuse(place, str(error))


def schema_of(keys: Keys, *required: str) -> Schema:
    properties = {key: {"description": about, **kind.schema} for key, (kind, about) in keys.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(required)} if required else {})


def refuse(place: str, fault: str) -> NoReturn:
    raise BadPlan(f"{place}: {fault}{'' if fault.endswith(('?', '.')) else '.'}") from None


def quoted(text: str) -> str:
    return repr(text if len(text) <= LONGEST_NAME else f"{text[:LONGEST_NAME]}...")


def suggest(wrong: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(wrong[:LONGEST_NAME], known, 1)
    return f"Did you mean {close[0]!r}?" if close else ""


def _kind(**schema: Any) -> Callable[[Reader], Kind]:
    return lambda read: Kind(read, schema)


def _require(condition: object, key: str, wanted: str) -> None:
    if not condition:
        raise BadInput(f"`{key}` must {wanted}")


@_kind(type="boolean")
def boolean(value: Any, key: str) -> Any:
    _require(isinstance(value, bool), key, "be true or false")
    return value


@_kind(type="string", minLength=1)
def text(value: Any, key: str) -> Any:
    _require(isinstance(value, str), key, "be a string")
    _require(value.strip() and "\0" not in value, key, "not be empty or hold a NUL character")
    return value


@_kind(type="string", minLength=1, maxLength=LONGEST_NAME)
def name(value: Any, key: str) -> Any:
    fits = len(text.read(value, key)) <= LONGEST_NAME and is_good_name(value)
    _require(fits, key, f"be 1 to {LONGEST_NAME} printable characters")
    return value


@_kind(type="string", format="regex", minLength=1, maxLength=1000)
def pattern(value: Any, key: str) -> Any:
    _require(len(text.read(value, key)) <= 1000, key, "be at most 1,000 characters")
    try:
        compiled(value)
    except ValueError as error:
        raise BadInput(f"`{key}` is no regular expression: {error}. Correct it") from None
    return value


@_kind(type="array", items={"type": "string"})
def words(value: Any, key: str) -> Argv:
    _require(isinstance(value, list), key, "be a list of strings")
    fit = all(isinstance(word, str) and "\0" not in word for word in value)
    _require(fit, key, "be a list of strings, with no NUL character")
    return tuple(value)


@_kind(type="array", minItems=1, uniqueItems=True, items={"type": ["string", "integer"]})
def items(value: Any, key: str) -> Any:
    _require(isinstance(value, list) and value, key, "be a list of one or more strings")
    return words.read([str(item) if type(item) is int else item for item in value], key)


@_kind(type=["string", "array"], minLength=1, minItems=1, items={"type": "string"})
def command(value: Any, key: str) -> Any:
    if isinstance(value, str):
        return ("sh", "-c", text.read(value, key))
    fit = isinstance(value, list) and all(isinstance(word, str) for word in value)
    _require(fit, key, "be a string or a list of strings")
    _require(value and value[0], key, "name a program")
    return words.read(value, key)


@_kind(**command.schema)
def command_with_message(value: Any, key: str) -> Any:
    if not isinstance(value, str):
        return command.read(value, key)
    if script := taking_a_message(text.read(value, key)):
        return ("sh", "-c", script, "sh")
    raise BadInput(
        f"`{key}` has a pipe or a comment, or does not end in a simple command, so the message "
        'cannot be added at its end. Put "$1" where the message belongs'
    )


@_kind(type="object", additionalProperties={"type": "string"})
def variables(value: Any, key: str) -> Any:
    _require(isinstance(value, dict), key, "be a table of strings")
    for variable, content in value.items():
        place = f"`{key}`: {quoted(variable)}"
        if not isinstance(content, str) or "\0" in content:
            raise BadInput(f"{place} must be a string, with no NUL. Put it in quotes")
        if not variable or "=" in variable or "\0" in variable:
            raise BadInput(f"{place} cannot be the name of a variable. Rename it")
    return value


@_kind(type=["number", "string"], minimum=0, pattern=r"^\s*(\d+\.?\d*|\.\d+)(ms|s|m|h|d)?\s*$")
def delay(value: Any, key: str) -> float:
    _require(len(str(value)) <= 100, key, "be seconds, or like 500ms, 90s, 15m, 2h or 7d")
    return seconds(value, f"`{key}`")


@_kind(**delay.schema, exclusiveMinimum=0)
def limit(value: Any, key: str) -> Any:
    _require(duration := delay.read(value, key), key, "not be 0. Leave it out, or allow more")
    return duration


@_kind(type="number", exclusiveMinimum=0)
def amount(value: Any, key: str) -> Any:
    _require(type(value) in (int, float) and 0 < value < 1e12, key, "be a number above 0")
    return float(value)


@_kind(type="array", items={"type": "string", "minLength": 1})
def shell_commands(value: Any, key: str) -> Any:
    fit = all(word.strip() for word in words.read(value, key))
    _require(fit, key, "be a list of commands, none of them empty")
    return tuple(value)


def count(least: int, most: int) -> Kind:
    def read(value: Any, key: str) -> Any:
        fits = type(value) is int and least <= value <= most
        _require(fits, key, f"be a whole number from {least} to {most}")
        return value

    return Kind(read, {"type": "integer", "minimum": least, "maximum": most})


def choice(*choices: str) -> Kind:
    def read(value: Any, key: str) -> Any:
        _require(value in choices, key, f"be one of {', '.join(map(json.dumps, choices))}")
        return value

    return Kind(read, {"enum": list(choices)})


def table(keys: Keys, *, may_be_empty: bool = True) -> Kind:
    def read(value: Any, key: str) -> Any:
        fits = isinstance(value, dict) and (value or may_be_empty)
        _require(fits, key, f"be a table with any of: {', '.join(keys)}")
        return read_table(value, keys, f"`{key}`")

    return Kind(read, schema_of(keys) | ({} if may_be_empty else {"minProperties": 1}))


def tables(header: str, schema: Schema) -> Kind:
    """The tables are left unread, because only the loader can name the job or step at fault."""

    def read(value: Any, key: str) -> Any:
        fits = isinstance(value, list) and all(isinstance(each, dict) for each in value)
        _require(fits, key, f"be written as {header}")
        return value

    return Kind(read, {"type": "array", "minItems": 1, "items": schema})


def _kind_of(option: Declared) -> Kind:
    first = option.kinds[0]
    if get_origin(first) is Literal:
        return choice(*get_args(first))
    return {bool: boolean, int: count(0, 1_000_000), float: delay, str: name}[first]


_LAUNCH_OPTIONS: Keys = {
    each.name: (_kind_of(each), each.option.help[0].upper() + each.option.help[1:])
    for each in declared(LaunchOptions)
}

BUDGET: Keys = {
    "tokens": (count(1, 10**15), "Input, output and cache writes together"),
    "usd": (amount, "US dollars"),
}
_BUDGET = table(BUDGET, may_be_empty=False)
_MAX_WAIT = (delay, "The longest wait for a usage limit to reset (8h)")

READY: Keys = {
    "port": (count(1, 65535), "Ready once this TCP port of localhost takes connections"),
    "output": (pattern, "Ready once a line of its output matches this regular expression"),
    "command": (command, "Ready once this command succeeds"),
}

STEP: Keys = {
    "name": (name, "Unique in its job"),
    "command": (command, "A list of arguments, or a string for sh -c"),
    "agent": (name, "The agent whose plugin builds the command, and continues it"),
    "prompt": (text, "What the agent is asked"),
    "inputs": (words, "Earlier steps or jobs, whose results go to the prompt and MUXCORE_INPUTS"),
    "args": (words, "More arguments for the agent's command"),
    "permissions": (choice(*get_args(PermissionLevel)), "What the agent may do without asking"),
    "allow": (shell_commands, "More commands that the agent may run without asking"),
    "background": (choice(*get_args(Background)), "Wait for its background commands, or stop them"),
    "max_wait": _MAX_WAIT,
    "interactive": (boolean, "Messages are typed at it. An agent is done when its turn is"),
    "verify": (command, "A command that must pass too"),
    "ready": (table(READY, may_be_empty=False), "Makes the step a service"),
    "cwd": (text, "Its directory, relative to the job's"),
    "env": (variables, "Variables, on top of the job's"),
    "timeout": (limit, "For each launch; for a service, until it is ready"),
    "start_timeout": (limit, "For the pane's shell to start the command (60s)"),
    **_LAUNCH_OPTIONS,
    "retries": (count(0, 1000), "Further tries after a failure (0)"),
    "retry_delay": (delay, "The wait before each retry (0)"),
    "on_fail": (choice(*get_args(OnFail)), "A retry restarts, or is told what failed"),
    "on_interrupt": (choice(*get_args(OnInterrupt)), "What becomes of a lost command"),
    "on_park": (text, "Advice, shown as the action if the job parks here"),
    "continue_with": (command_with_message, "The command that goes on, with a message"),
    "transcript": (text, "The agent's record, by which a lost step is judged"),
}

JOB: Keys = {
    "name": (name, "Unique, and with no colon"),
    "each": (items, "One job for each of these items, which takes the place of {item}"),
    "needs": (words, "Jobs that must first be done, or services that must be ready; or patterns"),
    "after": (words, "Jobs that must first have ended, in any way; or patterns"),
    "cwd": (text, "Its directory, relative to the plan"),
    "worktree": (text, "A branch. The job runs in a git worktree of its own, on that"),
    "merge": (text, "A branch. The job is done once its worktree's work is merged into that"),
    "squash": (boolean, "Merge its work as one plain commit"),
    "changes": (boolean, "false if its agent is not expected to change anything (true)"),
    "base": (name, "The commit at which the worktree's branch starts"),
    "setup": (command, "Run once in the new worktree, before any step"),
    "env": (variables, "Variables for its steps"),
    "queue": (name, "In a fleet, the queue of the workers that may run it"),
    "budget": (_BUDGET, "The job parks once its agents have spent this"),
    "max_wait": _MAX_WAIT,
    "step": (tables("[[job.step]]", schema_of(STEP)), "Its steps, in order"),
}

TOP: Keys = {
    "parallel": (count(1, MOST_PARALLEL), "Jobs at once, not counting services (1)"),
    "backend": (text, "The multiplexer, unless --backend was given for this run"),
    "place": _LAUNCH_OPTIONS["place"],
    "session": _LAUNCH_OPTIONS["session"],
    "notify": (command, "Run for a parked job, a blocked agent and the run's end"),
    "budget": (_BUDGET, "Jobs park once all the run's agents together have spent this"),
    "max_wait": _MAX_WAIT,
    "defaults": (table(STEP), "Step keys, for every step that does not set them"),
    "job": (tables("[[job]]", schema_of(JOB, "name", "step")), "The jobs"),
}


def json_schema() -> Schema:
    dialect = "http://json-schema.org/draft-07/schema#"
    return {"$schema": dialect, "title": "A muxcore plan", **schema_of(TOP, "job")}
