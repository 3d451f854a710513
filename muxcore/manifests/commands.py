"""Shapes an agent's messages, and builds its commands, as a manifest says."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from muxcore.agent_protocol import Conversation, Grant, Keystrokes, Permissions
from muxcore.agent_toolkit import INVISIBLE, option, without_options
from muxcore.errors import BadInput
from muxcore.manifests.patterns import Patterns
from muxcore.manifests.records import Record, filled

Table = Mapping[str, Any]


def keystrokes(typing: Table, file: str, text: str, *, literal: bool) -> Keystrokes:
    patterns, bare = Patterns(file), text.strip()

    def matches(key: str) -> list[Any]:
        return patterns.find_all(f"`typing`: `{key}`", typing[key], text) if key in typing else []

    acts = "commands" in typing and patterns.match("`typing`: `commands`", typing["commands"], bare)
    is_path = bare.startswith("/") and os.path.exists(bare.split()[0])  # as in "/tmp is full"
    is_command = bool(acts) and not literal and not is_path
    cuts = {match.end() for match in matches("hide")} if literal else set()
    ends = sorted(cuts | ({0} if acts and not is_command else set()))
    text = INVISIBLE.join(text[a:b] for a, b in zip([0, *ends], [*ends, None], strict=True))
    text += " " * bool(matches("space_after"))
    return Keystrokes(text, typing.get("pause_ms", 0) / 1000, is_command, typing.get("erase", ""))


class Commands:
    def __init__(self, manifest: Table, file: str) -> None:
        self._manifest, self._file = manifest, file
        self._program, self._record = manifest["programs"][0], Record(manifest["record"], file)
        self._chooses = manifest["resuming"].get("dropped", ())

    def start(self, conversation: Conversation, prompt: str | None) -> Sequence[str]:
        argv = [self._program, *conversation.args]
        if (asking := self._asking(conversation, prompt)) and option(argv, *self._chooses) is None:
            new = self._manifest["commands"].get("new", ())
            argv += (filled(word, id=conversation.id) for word in new)
        return [*argv, *asking]

    def resume(self, conversation: Conversation, prompt: str) -> Sequence[str]:
        transcript = conversation.transcript or ""
        name = self._record.conversation_id(transcript) or conversation.id
        words = (
            filled(w, id=name, transcript=transcript) for w in self._manifest["resuming"]["words"]
        )
        args = without_options(conversation.args, *self._chooses)
        return [self._program, *words, *args, *self._asking(conversation, prompt)]

    def find_transcript(self, conversation: Conversation, prompt: str, since: float) -> str | None:
        name = self._record.id_in([self._program, *conversation.args]) or conversation.id
        path = self._record.with_id(name, conversation.cwd, conversation.env)
        return path if path and os.path.exists(path) else None

    def grant(self, permissions: Permissions, conversation: Conversation) -> Grant:
        table, (level, allow, verify) = self._manifest["permissions"], permissions
        if level and level not in table:
            raise BadInput(f'{self._program} cannot enforce "{level}". Give its own flags instead.')
        for flag in table.get("conflicts", ()) if level else ():
            if option([self._program, *conversation.args], flag) is not None:
                raise BadInput(f'{flag} would overrule "{level}". Remove one of them.')
        commands = [] if level == "all" else filter(None, (*allow, verify))
        parts = dict.fromkeys(part for each in commands for part in self._parts(table, each))
        allowed = (filled(word, command=part) for part in parts for word in table["allow"])
        return Grant([*table.get(level, ()), *allowed])

    def _parts(self, table: Table, command: str) -> list[str]:
        patterns, refused = Patterns(self._file), table.get("refuses", "(?!)")
        found = patterns.search("`permissions`: `refuses`", refused, command)
        if found or "allow" not in table:
            cause = f"its flag cannot hold {found[0]!r}" if found else "it has no flag for that"
            raise BadInput(
                f"{self._program} cannot be allowed to run {command!r}, as {cause}. "
                + ('Put the command in a script, or use "all".' if found else 'Use "all".')
            )
        parts = patterns.find_all("`permissions`: `parts`", table.get("parts", "(?s).+"), command)
        return [part[0].strip() for part in parts if part[0].strip()]

    def _asking(self, conversation: Conversation, prompt: str | None) -> list[str]:
        mode = "interactive" if conversation.interactive else "one_shot"
        if prompt is None or not (words := self._manifest["commands"].get(mode)):
            return []
        text = keystrokes(self._manifest.get("typing", {}), self._file, prompt, literal=True).paste
        if "{prompt}" in words and text.startswith("-"):  # or it would be taken for an option
            text = INVISIBLE + text
        return [filled(word, prompt=text) for word in words]
