"""Every key of a manifest. The checks and the JSON Schema come from these tables."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from muxcore.agent_protocol import ProgramState
from muxcore.errors import BadInput
from muxcore.model import schemas
from muxcore.model.schemas import (
    Keys,
    Kind,
    Schema,
    boolean,
    choice,
    count,
    quoted,
    read_table,
    refuse,
    require,
    schema_of,
    text,
    words,
)

_MOST_TABLES = 100
pattern = schemas.patterns(most_repeats=2000)  # so that no manifest is slow to load


def _table(keys: Keys, *required: str) -> Kind:
    def read(value: Any, key: str) -> Any:
        require(isinstance(value, dict), key, f"be a table with any of: {', '.join(keys)}")
        return _read(value, keys, f"`{key}`", *required)

    return Kind(read, schema_of(keys, *required))


def _tables(keys: Keys, *required: str) -> Kind:
    def read(value: Any, key: str) -> Any:
        fits = isinstance(value, list) and all(isinstance(each, dict) for each in value)
        require(fits, key, "be a list of tables, each under a header in [[double brackets]]")
        require(len(value) <= _MOST_TABLES, key, f"have at most {_MOST_TABLES} tables")
        return [_read(each, keys, f"{key} {n}", *required) for n, each in enumerate(value, 1)]

    return Kind(read, {"type": "array", "items": schema_of(keys, *required)})


def _list_of(kind: Kind) -> Kind:
    def read(value: Any, key: str) -> Any:
        require(isinstance(value, list), key, "be a list")
        return [kind.read(each, f"{key}.{number}") for number, each in enumerate(value, 1)]

    return Kind(read, {"type": "array", "items": kind.schema})


def _read(values: Mapping[str, Any], keys: Keys, place: str, *required: str) -> dict[str, Any]:
    found = read_table(values, keys, place)
    for key in required:
        if key not in found:
            refuse(place, f"`{key}` is missing. Add it")
    return found


def _template(kind: Kind, *names: str, needs: str = "") -> Kind:
    """Text in which each of the names, in braces, is filled in."""

    def read(value: Any, key: str) -> Any:
        given = kind.read(value, key)
        used = re.findall(r"(?<!\$)\{(\w+)\}", given if kind is text else " ".join(given))
        known = ", ".join(f"{{{name}}}" for name in names)
        require(set(used) <= set(names), key, f"have nothing in braces but {known}")
        require(not needs or needs in used, key, f"have {{{needs}}} in it")
        return given

    return Kind(read, kind.schema)


def _conditions(value: Any, key: str) -> Any:
    require(isinstance(value, dict), key, "be a table of fields")
    for field, wanted in value.items():
        if isinstance(wanted, dict):
            raise BadInput(f'`{key}`: put a field with dots in quotes, as in "{field}.name"')
        if not isinstance(wanted, bool):
            pattern.read(wanted, f"{key}.{field}")
    return value


def _names(value: Any, key: str) -> Any:
    fit = all(word.strip() for word in words.read(value, key))
    require(value and fit, key, "be a list of one or more names")
    return value


names = Kind(_names, words.schema | {"minItems": 1})
conditions = Kind(
    _conditions, {"type": "object", "additionalProperties": {"type": ["string", "boolean"]}}
)
path = _template(text, "id", "pid", "cwd", "dashed_cwd")

SIGNS: Keys = {
    "line": (pattern, "Matches in the row that has the cursor"),
    "screen": (pattern, "Matches in the screen's text"),
    "title": (pattern, "Matches in the terminal's title"),
    "status": (choice(*get_args(ProgramState)), "The program last reported this with OSC 7501"),
    "options": (names, "Its command has one of these options"),
    "box": (boolean, "The cursor is in the input box, or is not"),
}
RULE: Keys = {
    "activity": (choice("starting", "idle", "working", "blocked", "unknown"), "If all signs hold"),
    **SIGNS,
    "rows": (count(1, 1000), "`screen` is matched only in this many of the last rows"),
    "dialog": (pattern, "The dialog's text begins in the last row that matches this"),
}
BOX: Keys = {
    "start": (pattern, "What stands before the first typed character, such as a prompt"),
    "more": (pattern, "How each further row of the box begins"),
    "placeholder": (pattern, "What an empty box shows"),
    "suggestion": (pattern, "What an empty box may show, if it is dim or coloured"),
}
CHOICES: Keys = {
    "marker": (text, "The characters that can stand before the selected choice"),
    "yes": (pattern, "The label that allows one action, and nothing later"),
    "no": (pattern, "The label that declines"),
    "text": (pattern, "The label of a choice that takes free text"),
    "field": (pattern, "What stands before that text, while its field has the keyboard"),
    "tick": (text, "The key that ticks a check box, if Enter does not. `Done` then presses Enter"),
}
TYPING: Keys = {
    "commands": (pattern, "Matches at the start of a text that the agent acts on itself"),
    "hide": (pattern, "In literal text, an invisible character is put after each match"),
    "space_after": (pattern, "A text that matches gets a space, so that Enter submits it"),
    "pause_ms": (count(0, 5000), "Milliseconds between a paste and Enter (0)"),
    "erase": (text, "What to type, again and again, to empty the box (Ctrl-U)"),
}
FIELDS = {  # those that each kind of entry takes
    **dict.fromkeys(("prompt", "joined_prompt", "text", "result", "denial"), ("text", "id")),
    "tool": ("name", "text", "id"),
    **dict.fromkeys(("done", "failed", "interrupted", "locked_out"), ("text", "sure")),
    "limited": ("text", "until", "sure"),
    "usage": ("input", "output", "cache_read", "cache_write", "cost", "model", "id"),
    **dict.fromkeys(("subagent_began", "command_began"), ("id", "text")),
    "work_ended": ("id",),
    "ignored": (),
}
_FIELD = "The field with"
ENTRY: Keys = {
    "kind": (choice(*FIELDS), "What a line that fits is"),
    "each": (text, "A list or an object in the line. Fields are looked for in each item first"),
    "when": (conditions, "For each field, a pattern for all of it, or whether it is there"),
    "stop": (boolean, "No later entry is tried on a line that fits"),
    "text": (text, f"{_FIELD} its text"),
    "id": (text, f"{_FIELD} its id"),
    "name": (text, f"{_FIELD} the tool's name"),
    "until": (text, f"{_FIELD} the time at which the limit resets"),
    "sure": (boolean, "false if it is an end only once the agent stays idle"),
    "input": (text, f"{_FIELD} the input tokens that were not cached. It may be a sum: a - b + c"),
    "output": (text, f"{_FIELD} the output tokens, reasoning included"),
    "cache_read": (text, f"{_FIELD} the tokens that were read from the cache"),
    "cache_write": (text, f"{_FIELD} the tokens that were written to the cache"),
    "cost": (text, f"{_FIELD} the cost in US dollars"),
    "model": (text, f"{_FIELD} the model's name"),
}
CUTS: Keys = {
    "lengths": (names, "The fields of a `done` line with its tokens, as a limit may count them"),
    "limits": (_list_of(count(1, 10**9)), "The output limits that its models have by default"),
    "settings": (names, "The variables, and the keys in `files`, with a user's own limit"),
    "files": (_list_of(_template(text, "cwd")), "Its files of settings, written as `path` is"),
    "request": (text, f"{_FIELD} the request's tokens. If they repeat, the answer starts over"),
    "most_parts": (count(2, 100), "It asks for the rest, and gives up after this many parts"),
}
RECORD: Keys = {
    "path": (path, "Its JSON Lines file. It may have ~, * and ${VARIABLE:-default}"),
    "id_options": (names, "The options whose value is the conversation's {id}"),
    "id_file": (path, "A JSON file that has the {id} of the process {pid}"),
    "id_field": (text, "Where that file has the id"),
    "time": (text, "The field with a line's time: ISO 8601, or seconds or milliseconds since 1970"),
    "cuts": (_table(CUTS), "How to tell an answer that the output limit has cut off"),
    "entry": (_tables(ENTRY, "kind"), "What its lines are. Each entry that fits a line counts"),
    "exit": (_tables(ENTRY, "kind"), "The same for `output` and `code`, once it exits unanswered"),
}
_WITH_PROMPT = _template(words, "prompt", needs="prompt")
COMMANDS: Keys = {
    "one_shot": (_WITH_PROMPT, "The arguments with which it answers {prompt} and exits"),
    "interactive": (_WITH_PROMPT, "Those with which it stays. Without them, the prompt is typed"),
    "new": (_template(words, "id"), "Those that name a new conversation that has such a prompt"),
}
RESUMING: Keys = {
    "words": (_template(names, "id", "transcript"), "The arguments that resume a conversation"),
    "dropped": (words, "The options that choose a conversation, or carry a prompt"),
    "switches": (words, "The options that take no value"),
    "lists": (words, "The options that take every word up to the next option"),
    "one_shot": (words, "The options and subcommands of a command that answers and exits"),
    "keeps_operands": (boolean, "Its other words are no prompt"),
}
PERMISSIONS: Keys = {
    "read": (words, "The arguments with which it changes nothing unasked"),
    "edit": (words, "Those with which it may change files in its directory"),
    "all": (words, "Those with which it may do anything"),
    "allow": (_template(words, "command", needs="command"), "Those that let it run {command}"),
    "parts": (pattern, "Matches each part of a command that must be allowed by itself"),
    "refuses": (pattern, "Matches in a command that `allow` cannot express"),
    "conflicts": (names, "The user's options that would overrule a level"),
}
SHELL: Keys = {
    "mark": (text, "A variable that is set only in the agent's shell tool"),
    "variables": (names, "The agent's own, which are not passed on. * stands for any text"),
    "settings": (names, "Those that it overrides, which get the user's values back"),
}
ADDITIONS: Keys = {  # what a manifest can add to an agent of the same name
    "programs": (names, "The names of its program. The first is the one that muxcore starts"),
    "packages": (names, "Its npm packages"),
    "not_with": (names, "Options and subcommands with which the program is no agent"),
    "tested_with": (text, "The version of the agent that this was written for"),
    "frame": (pattern, "The parts of a row that are no text, such as borders and scroll bars"),
    "box": (_table(BOX, "start"), "Its input box, without which it takes no message"),
    "rule": (_tables(RULE, "activity"), "The first rule that matches gives the activity"),
    "choices": (_table(CHOICES, "marker"), "How a dialog lists its options"),
}
TOP: Keys = {
    **ADDITIONS,
    "typing": (_table(TYPING), "How a text is put into the box"),
    "record": (_table(RECORD, "path", "entry"), "Its record of a conversation"),
    "commands": (_table(COMMANDS, "one_shot"), "How muxcore starts it with a prompt"),
    "resuming": (_table(RESUMING, "words"), "How it goes on in a conversation"),
    "permissions": (_table(PERMISSIONS), "What `permissions` and `allow` become"),
    "shell": (_table(SHELL, "mark"), "What its shell tool adds to the environment"),
}
_NEEDS = {"commands": "resuming", "resuming": "record", "permissions": "commands"}
_CUTS_NEED = {"limits": "lengths", "settings": "lengths", "files": "settings"}


def json_schema() -> Schema:
    return schemas.document("A muxcore agent manifest", TOP)


def check(values: Mapping[str, Any], place: str, *, is_addition: bool) -> None:
    """Raises `BadInput`, which names the key and the cause."""
    _read(values, TOP, place, *(() if is_addition else ("programs",)))
    for key in values:
        if is_addition and key not in ADDITIONS:
            fault = f"`{key}` cannot be added to an installed agent. Remove it, or rename the file"
            refuse(place, fault)
        if key in _NEEDS and _NEEDS[key] not in values:
            refuse(place, f"`{key}` needs `{_NEEDS[key]}`. Add that table")
    for number, rule in enumerate(values.get("rule", ()), 1):
        _check_rule(rule, f"{place}: rule {number}", is_addition or "box" in values)
    record = values.get("record", {})
    if ("id_file" in record) != ("id_field" in record):
        refuse(place, "`record`: `id_file` and `id_field` go together. Give both")
    for key, needed in _CUTS_NEED.items():
        if key in record.get("cuts", ()) and needed not in record["cuts"]:
            refuse(place, f"`record`: `cuts`: `{key}` needs `{needed}`. Add it")
    for key in ("entry", "exit"):
        for number, entry in enumerate(record.get(key, ()), 1):
            _check_entry(entry, f"{place}: `record`: {key} {number}")


def _check_rule(rule: Mapping[str, Any], place: str, has_box: bool) -> None:
    signs = [rule[key] for key in SIGNS if key in rule]
    if not signs:
        refuse(place, f"it has no sign. Give it any of: {', '.join(SIGNS)}")
    if rule["activity"] == "idle" and not any(signs):
        refuse(place, "`box = false` is no sign of being idle. Give it what an idle agent shows")
    if "box" in rule and not has_box:
        refuse(place, "`box` needs a [box] table. Add one, with `start`")
    if "rows" in rule and "screen" not in rule:
        refuse(place, "`rows` needs `screen`. Add that, or remove `rows`")
    if "dialog" in rule and rule["activity"] != "blocked":
        refuse(place, '`dialog` needs the activity "blocked". Remove it')


def _check_entry(entry: Mapping[str, Any], place: str) -> None:
    kind = entry["kind"]
    for key in sorted(entry.keys() - {"kind", "each", "when", "stop", *FIELDS[kind]}):
        refuse(place, f"an entry of kind {quoted(kind)} takes no `{key}`. Remove it")
    needed = "text" if kind.endswith(("prompt", "text")) else "id" if "_" in kind else None
    if needed in FIELDS[kind] and needed not in entry:
        refuse(place, f"an entry of kind {quoted(kind)} needs `{needed}`. Add it")
