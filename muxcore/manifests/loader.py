"""Makes an agent of a manifest, or adds a manifest's rules to an installed agent."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

from muxcore.agent_protocol import Agent, AgentProcess, AgentSpec, Observation, Resuming
from muxcore.agent_toolkit import installed_version, is_program, option
from muxcore.errors import BadInput, BadPlugin
from muxcore.manifests import commands
from muxcore.manifests.records import Record
from muxcore.protocol import PROTOCOL_VERSION
from muxcore.screen import Screen
from muxcore.system import manifests

Table = Mapping[str, Any]


def spec_of(path: Path, installed: AgentSpec | None = None) -> AgentSpec:
    """Raises `BadPlugin`, with the file, the key and the cause."""
    try:
        manifest = manifests.read(path)
        if path.parent != manifests.BUILT_IN:  # the tests check those, as it takes time
            from muxcore.manifests.schema import check

            check(manifest, str(path), is_addition=installed is not None)
    except BadInput as error:
        raise BadPlugin(str(error)) from None
    tested = manifest.get("tested_with", "")
    if installed:
        return dataclasses.replace(
            installed,
            create=lambda: _agent(manifest, str(path), installed.create()),
            tested_with=", ".join(filter(None, (installed.tested_with, tested))),
            named_with=(),  # the manifest may add programs
        )
    program = manifest["programs"][0]
    version = functools.partial(installed_version, program, *manifest.get("packages", ()))
    create = functools.partial(_agent, manifest, str(path), None)
    # A program that is asked for its version may do anything, so ask only if there is a use for it.
    asked, names = (
        version if tested else str,
        (*manifest["programs"], *manifest.get("packages", ())),
    )
    return AgentSpec(path.stem, PROTOCOL_VERSION, create, program, asked, tested, names)


def _agent(manifest: Table, file: str, plugin: Agent | None) -> Agent:
    """It has only the methods for which the manifest or the plugin has the parts."""

    def recognises(argv: Sequence[str]) -> bool:
        packages, unless = manifest.get("packages", ()), manifest.get("not_with", ())
        is_named = any(
            is_program(argv, name, *packages) for name in manifest.get("programs", ["/"])
        )
        flags = [word for word in unless if word.startswith("-")]
        is_ruled_out = not {*unless}.isdisjoint(argv[1:2]) or option(argv, *flags) is not None
        return not is_ruled_out and (is_named or bool(plugin and plugin.recognises(argv)))

    def observe(process: AgentProcess, screen: Screen) -> Observation:
        from muxcore.manifests import screens  # slow to import, and most launches run no agent

        own = parts_of_plugin["observe"](process, screen) if "observe" in parts_of_plugin else None
        return screens.observe(manifest, file, process, screen, own)

    parts_of_plugin = _public(plugin)
    parts = parts_of_plugin | {"recognises": recognises}
    if "rule" in manifest:
        parts["observe"] = observe
    if "box" in manifest and not plugin:
        parts["sees_one_line"] = "more" not in manifest["box"]
    if "typing" in manifest:
        parts["keystrokes"] = functools.partial(commands.keystrokes, manifest["typing"], file)
    if record := manifest.get("record"):
        methods = ["transcript", "read", "candidates", "conversation_id"]
        methods += ["last_words"] * ("exit" in record) + ["output_limits"] * ("cuts" in record)
        parts |= {name: getattr(Record(record, file), name) for name in methods}
        parts["answers_in_parts"] = not {"most_parts", "request"}.isdisjoint(record.get("cuts", ()))
    if "resuming" in manifest:
        parts["resuming"] = Resuming(**manifest["resuming"])
    if "commands" in manifest:
        is_typed = "interactive" not in manifest["commands"]
        methods = ["start", "resume", "find_transcript"] + ["grant"] * ("permissions" in manifest)
        parts |= {name: getattr(commands.Commands(manifest, file), name) for name in methods}
        parts |= {"starts_without_prompt": is_typed, "resumes_without_prompt": is_typed}
    return cast(Agent, SimpleNamespace(**parts))


def _public(thing: object) -> dict[str, Any]:
    return {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}
