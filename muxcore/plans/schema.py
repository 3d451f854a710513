"""Every key of a plan, and each kind of value. The parser and the JSON Schema come from these."""

from typing import Any, Literal, get_args, get_origin

from muxcore.agent_protocol import PermissionLevel
from muxcore.errors import BadInput
from muxcore.model.options import (
    LONGEST_NAME,
    Declared,
    LaunchOptions,
    declared,
    is_good_name,
    seconds,
)
from muxcore.model.plans import Background, OnFail, OnInterrupt
from muxcore.model.schemas import (
    Keys,
    Kind,
    Schema,
    boolean,
    choice,
    count,
    document,
    kind_of,
    patterns,
    quoted,
    read_table,
    require,
    schema_of,
    text,
    words,
)
from muxcore.plans.code import taking_a_message

MOST_PARALLEL = 200
pattern = patterns()


@kind_of(type="string", minLength=1, maxLength=LONGEST_NAME)
def name(value: Any, key: str) -> Any:
    fits = len(text.read(value, key)) <= LONGEST_NAME and is_good_name(value)
    require(fits, key, f"be 1 to {LONGEST_NAME} printable characters")
    return value


@kind_of(type="array", minItems=1, uniqueItems=True, items={"type": ["string", "integer"]})
def items(value: Any, key: str) -> Any:
    require(isinstance(value, list) and value, key, "be a list of one or more strings")
    return words.read([str(item) if type(item) is int else item for item in value], key)


@kind_of(type=["string", "array"], minLength=1, minItems=1, items={"type": "string"})
def command(value: Any, key: str) -> Any:
    if isinstance(value, str):
        return ("sh", "-c", text.read(value, key))
    fit = isinstance(value, list) and all(isinstance(word, str) for word in value)
    require(fit, key, "be a string or a list of strings")
    require(value and value[0], key, "name a program")
    return words.read(value, key)


@kind_of(**command.schema)
def command_with_message(value: Any, key: str) -> Any:
    if not isinstance(value, str):
        return command.read(value, key)
    if script := taking_a_message(text.read(value, key)):
        return ("sh", "-c", script, "sh")
    raise BadInput(
        f"`{key}` has a pipe or a comment, or does not end in a simple command, so the message "
        'cannot be added at its end. Put "$1" where the message belongs'
    )


@kind_of(type="object", additionalProperties={"type": "string"})
def variables(value: Any, key: str) -> Any:
    require(isinstance(value, dict), key, "be a table of strings")
    for variable, content in value.items():
        place = f"`{key}`: {quoted(variable)}"
        if not isinstance(content, str) or "\0" in content:
            raise BadInput(f"{place} must be a string, with no NUL. Put it in quotes")
        if not variable or "=" in variable or "\0" in variable:
            raise BadInput(f"{place} cannot be the name of a variable. Rename it")
    return value


@kind_of(type=["number", "string"], minimum=0, pattern=r"^\s*(\d+\.?\d*|\.\d+)(ms|s|m|h|d)?\s*$")
def delay(value: Any, key: str) -> float:
    require(len(str(value)) <= 100, key, "be seconds, or like 500ms, 90s, 15m, 2h or 7d")
    return seconds(value, f"`{key}`")


@kind_of(**delay.schema, exclusiveMinimum=0)
def limit(value: Any, key: str) -> Any:
    require(duration := delay.read(value, key), key, "not be 0. Leave it out, or allow more")
    return duration


@kind_of(type="number", exclusiveMinimum=0)
def amount(value: Any, key: str) -> Any:
    require(type(value) in (int, float) and 0 < value < 1e12, key, "be a number above 0")
    return float(value)


@kind_of(type="array", items={"type": "string", "minLength": 1})
def shell_commands(value: Any, key: str) -> Any:
    fit = all(word.strip() for word in words.read(value, key))
    require(fit, key, "be a list of commands, none of them empty")
    return tuple(value)


def table(keys: Keys, *, may_be_empty: bool = True) -> Kind:
    def read(value: Any, key: str) -> Any:
        fits = isinstance(value, dict) and (value or may_be_empty)
        require(fits, key, f"be a table with any of: {', '.join(keys)}")
        return read_table(value, keys, f"`{key}`")

    return Kind(read, schema_of(keys) | ({} if may_be_empty else {"minProperties": 1}))


def tables(header: str, schema: Schema) -> Kind:
    """The tables are left unread, because only the loader can name the job or step at fault."""

    def read(value: Any, key: str) -> Any:
        fits = isinstance(value, list) and all(isinstance(each, dict) for each in value)
        require(fits, key, f"be written as {header}")
        return value

    return Kind(read, {"type": "array", "minItems": 1, "items": schema})


def _option_kind(option: Declared) -> Kind:
    first = option.kinds[0]
    if get_origin(first) is Literal:
        return choice(*get_args(first))
    return {bool: boolean, int: count(0, 1_000_000), float: delay, str: name}[first]


_LAUNCH_OPTIONS: Keys = {
    each.name: (_option_kind(each), each.option.help[0].upper() + each.option.help[1:])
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
    return document("A muxcore plan", TOP, "job")
