"""The class that the author of an agent's plugin or manifest inherits.

It compares the agent with what its author expects. It needs samples, and not the agent's program.
"""

import dataclasses
import difflib
import inspect
import json
import os
import random
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from muxcore import agent_protocol
from muxcore.agent_protocol import Agent, AgentProcess, AgentSpec, Conversation, Permissions
from muxcore.agents.records import Track
from muxcore.entries import Bill, Spent, Subagent
from muxcore.errors import BadInput
from muxcore.model.usage import Meter
from muxcore.plugins import Plugins, agents
from muxcore.screen import Screen
from muxcore.testing.isolation import Sandbox

__all__ = ["AgentSuite", "Dialog", "sample"]

_STRANGE_SCREENS = ["", "\n" * 23, "$ ", "Some new version\n\nType here: ", "\x1b[31m\u2500" * 99]
_TEXTS = ["hello", "!touch x", "/tmp is full", "look at @file", "--help", "a\nb\n\nc", "é " * 9999]
_FLAGS = ["--model", "two words"]
_PARTS = {  # each with all that it must have
    "activity": ["observe"],
    "literal": ["keystrokes"],
    "transcript": ["transcript", "read"],
    "commands": ["start", "resume", "find_transcript"],
    "permissions": ["grant"],
}
_NEEDS = {  # what is of no use without something else
    **{name: names for names in _PARTS.values() for name in names},
    **dict.fromkeys(("candidates", "conversation_id", "resumes_in_tool_call"), ("read",)),
    **dict.fromkeys(("answers_in_parts", "output_limits"), ("read",)),
    **dict.fromkeys(("grant", "starts_without_prompt", "resumes_without_prompt"), ("start",)),
    "sees_one_line": ("observe",),
    "resuming": ("read", "conversation_id"),
}
_METHODS = {
    name: method
    for part in vars(agent_protocol).values()
    if getattr(part, "_is_protocol", False)
    for name, method in vars(part).items()
    if inspect.isfunction(method) and not name.startswith("_")
}

Recorder = Callable[[AgentProcess], tuple[AgentProcess, str]]


class Dialog(NamedTuple):
    """A screen with a dialog, and what a person reads there."""

    screen: Screen
    says: str  # some of its text
    options: Sequence[str] = ()  # the labels, if the agent reads them
    yes: str | None = None  # the label that allows one action
    no: str | None = None


def sample(path: str | os.PathLike[str]) -> Screen:
    """The screen that `muxcore agents --explain REF --json > PATH` saved."""
    saved = json.loads(Path(path).read_bytes())
    return Screen("\n".join(saved["rows"]), tuple(saved["cursor"]), saved["title"])


def _supplied(name: str, about: str) -> Any:
    def fixture(self: object) -> None:
        pytest.fail(f"supply the fixture `{name}`: {about}", pytrace=False)

    return pytest.fixture(name=name)(fixture)


class AgentSuite:
    """Subclass this under a name that begins with `Test`. Set `parts`, and supply their fixtures.

    A screen's fixture may write into the sandbox whatever else the plugin reads.
    """

    parts: Sequence[str] = ()  # of activity, literal, transcript, commands, permissions
    manifest: str | os.PathLike[str] | None = None  # the file, unless the agent is installed
    trims_text = True  # the agent acts on a command that follows a space

    agent_name = _supplied("agent_name", "the name of the entry point, or of the manifest")
    idle_screen = _supplied("idle_screen", "it waits for a prompt")
    draft_screen = _supplied("draft_screen", "a person has typed something, and not sent it")
    working_screen = _supplied("working_screen", "it is at work on a prompt")
    dialogs = _supplied("dialogs", "a `Dialog` for each kind that it has")
    commands = _supplied("commands", "texts that it acts on itself, such as /model")
    transcript = _supplied("transcript", "a copy of a record whose last turn is done")
    turns = _supplied("turns", "the prompt, state and answer of each turn in that record")
    usage = _supplied("usage", "its input, output, cache_read and cache_write; None with no tokens")
    recorded = _supplied(
        "recorded",
        "a function that writes a record where a process would. It returns the process, with any "
        "arguments that name the record, and the transcript",
    )

    @pytest.fixture
    def sandbox(self) -> Iterator[Sandbox]:
        with Sandbox() as entered:
            yield entered

    @pytest.fixture
    def spec(self, agent_name: str, sandbox: Sandbox) -> AgentSpec:
        os.environ["XDG_CONFIG_HOME"] = str(sandbox.home / ".config")
        if self.manifest:
            text = Path(self.manifest).read_text(encoding="utf-8")
            sandbox.write(f".config/muxcore/agents/{agent_name}.toml", text)
        return agents.spec_of(Plugins(), agent_name)

    @pytest.fixture
    def agent(self, spec: AgentSpec) -> Agent:
        return spec.create()

    @pytest.fixture
    def process(self, spec: AgentSpec, sandbox: Sandbox) -> AgentProcess:
        """The test's own process, passed off as an agent that started an hour ago."""
        pid, started = os.getpid(), time.time() - 3600
        return AgentProcess(
            pid, [spec.program], str(sandbox.home), dict(os.environ), started, [pid]
        )

    @pytest.fixture
    def given(self, request: pytest.FixtureRequest) -> Callable[..., Any]:
        """Gives a part's fixture, or skips the check if `parts` lacks that part."""

        def given(part: str, fixture: str | None = None) -> Any:
            if part not in self.parts:
                pytest.skip(f"`parts` has no {part}")
            return fixture and request.getfixturevalue(fixture)

        return given

    def test_it_has_the_parts_that_its_author_expects(self, agent: Any) -> None:
        found = {part for part, names in _PARTS.items() if any(hasattr(agent, n) for n in names)}
        assert found == set(self.parts), f"it has the parts {sorted(found)}. Are those `parts`?"

    def test_no_part_is_half_made_or_misspelt(self, agent: Any) -> None:
        known = {*_METHODS, *_NEEDS}
        for name in (name for name in dir(agent) if not name.startswith("_")):
            meant = difflib.get_close_matches(name, known, 1, 0.8)
            assert name in known or not meant, f"`{name}` is never used. Is it `{meant[0]}`?"
            for needed in _NEEDS.get(name, ()):
                assert hasattr(agent, needed), f"`{name}` is of no use without `{needed}`"
            if name in _METHODS:
                assert _takes(getattr(agent, name), _METHODS[name]), f"`{name}` has other arguments"

    def test_it_recognises_its_program_and_no_other(self, agent: Any, spec: AgentSpec) -> None:
        name = spec.program
        for argv in ([name], [f"/opt/bin/{name}"]):
            assert agent.recognises(argv), f"it does not recognise {argv}"
        for argv in ([""], ["sh"], ["vi", name], [f"{name}-notes"], [f"/opt/{name}/bin/make"]):
            assert not agent.recognises(argv), f"it takes {argv} for the agent"

    def test_a_strange_screen_is_unknown(
        self, agent: Any, process: AgentProcess, given: Any
    ) -> None:
        given("activity")
        for text in _STRANGE_SCREENS:
            for cursor in ((0, 0), (2, 11), (500, 500)):
                seen = _observe(agent, process, Screen(text, cursor))
                is_guess = seen.takes_prompt or seen.activity not in ("unknown", "starting")
                assert not is_guess, f"it guesses {seen.activity} from {text!r}"

    def test_it_takes_a_prompt_when_idle(
        self, agent: Any, process: AgentProcess, given: Any
    ) -> None:
        seen = _observe(agent, process, given("activity", "idle_screen"))
        assert seen[:4] == ("idle", None, "empty", True), "no message would ever be sent"

    def test_it_sees_a_draft(self, agent: Any, process: AgentProcess, given: Any) -> None:
        seen = _observe(agent, process, given("activity", "draft_screen"))
        assert (seen.activity, seen.box) == ("idle", "filled"), "a message would join the draft"
        assert seen.takes_prompt, "Enter would never follow a paste"

    def test_it_sees_work(self, agent: Any, process: AgentProcess, given: Any) -> None:
        seen = _observe(agent, process, given("activity", "working_screen"))
        assert seen.activity == "working", f"it is {seen.activity} while it works"

    def test_it_reads_each_dialog(self, agent: Any, process: AgentProcess, given: Any) -> None:
        for screen, says, options, yes, no in given("activity", "dialogs"):
            seen = _observe(agent, process, screen)
            assert seen.activity == "blocked", f"it misses the dialog {says!r}"
            assert not seen.takes_prompt, f"a message would answer the dialog {says!r}"
            assert says in " ".join((seen.dialog or "").split()), f"the dialog lacks {says!r}"
            assert not re.search(r"(?m)^[│┃]|[│┃]$", seen.dialog), "the dialog has its frame"
            choices = seen.menu.choices if seen.menu else ()
            assert [each.label for each in choices] == list(options), "it reads other options"
            for meaning, label in (("yes", yes), ("no", no)):
                found = [each.label for each in choices if each.means == meaning]
                assert found == ([label] if label else []), f"`{meaning}` would pick {found}"
            assert sum(each.selected for each in choices) == bool(choices), "one must be selected"

    @pytest.mark.parametrize("name", ["idle_screen", "working_screen", "dialogs"])
    def test_a_half_drawn_screen_is_no_error(
        self, agent: Any, process: AgentProcess, given: Any, name: str
    ) -> None:
        found = given("activity", name)
        for whole in [each.screen for each in found] if name == "dialogs" else [found]:
            rows = whole.styled.split("\n")
            for count in range(len(rows)):
                for part in (rows[:count], rows[count:], rows[:count] + [""] * (len(rows) - count)):
                    seen = _observe(
                        agent, process, dataclasses.replace(whole, styled="\n".join(part))
                    )
                    assert not (seen.takes_prompt and seen.box == "hidden"), (
                        "it has no box to type in"
                    )

    def test_literal_text_is_kept_whole(self, agent: Any, given: Any) -> None:
        given("literal")
        for text in _TEXTS:
            keystrokes = agent.keystrokes(text, literal=True)
            assert _holds(keystrokes.paste, text), f"some of {text[:40]!r} is lost"
            assert not keystrokes.is_command, f"literal {text[:40]!r} counts as a command"
        assert not agent.keystrokes("hello", literal=False).is_command, "a prompt is no command"

    def test_literal_text_hides_each_command(self, agent: Any, given: Any) -> None:
        for text in given("literal", "commands"):
            assert agent.keystrokes(text, literal=False).is_command, f"{text!r} is a command"
            paste = agent.keystrokes(text, literal=True).paste
            seen = paste.lstrip() if self.trims_text else paste
            assert not seen.startswith(text), f"the agent would act on literal {text!r}"

    def test_each_process_has_its_own_record(
        self, agent: Any, process: AgentProcess, given: Any
    ) -> None:
        recorded: Recorder = given("transcript", "recorded")
        pids = (os.getpid(), os.getppid(), 2**22 + 1)  # the last is of no process
        *writers, stranger = (dataclasses.replace(process, pid=n, family=[n]) for n in pids)
        for own, transcript in [recorded(each) for each in writers]:
            named = agent.transcript(own)
            assert named in (transcript, None), "it gives a process the record of another"
            offered = getattr(agent, "candidates", lambda *_: ())(own, own.started_at)
            assert named or transcript in offered, "it does not find a process's record"
        named = agent.transcript(stranger)
        has_turns = named and _read(agent, named).fold.turns
        assert not has_turns, "it gives a process with no record the record of another"

    def test_it_reads_the_expected_turns(self, agent: Any, given: Any) -> None:
        track = _read(agent, given("transcript", "transcript"))
        expected = [tuple(turn) for turn in given("transcript", "turns")]
        assert [turn[:3] for turn in track.fold.turns] == expected, "it reads other turns"
        assert track.verdict(agent).verdict == "finished", "a finished step would run again"

    def test_it_counts_the_expected_tokens(self, agent: Any, given: Any) -> None:
        transcript, expected = given("transcript", "transcript"), given("transcript", "usage")
        found = _Count(agent, transcript).catch_up()
        assert found == (expected and tuple(expected)), "it counts other tokens"

    def test_it_reads_nothing_twice(self, agent: Any, given: Any) -> None:
        transcript = given("transcript", "transcript")
        later = _read(agent, transcript, _read(agent, transcript).mark)
        assert not later.fold.turns, "it reads turns from before the mark"
        assert later.verdict(agent).verdict == "restart"

    def test_a_record_that_grows_reads_as_a_whole_one(self, agent: Any, given: Any) -> None:
        path = _file(given)
        whole, growing = _Count(agent, str(path)), _Count(agent, str(path))
        tokens, lines = whole.catch_up(), path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"")
        for line in lines:
            with path.open("ab") as file:
                file.write(line)
            growing.catch_up()
        turns = [each.track.fold.turns for each in (growing, whole)]
        assert (turns[0], growing.catch_up()) == (turns[1], tokens), "it depends on when it looks"

    def test_a_cut_transcript_gives_no_wrong_answer(self, agent: Any, given: Any) -> None:
        path = _file(given)
        whole, expected = path.read_bytes(), given("transcript", "turns")
        ends = [found.end() for found in re.finditer(b"\n", whole)][:300]
        for length in ends + random.Random(0).sample(range(len(whole)), min(len(whole), 100)):
            path.write_bytes(whole[:length])
            cut = _read(agent, str(path)).fold.turns
            answers = {turn.answer for turn in cut if turn.state == "done" and turn.sure}
            assert answers <= {turn[2] for turn in expected}, "it ends a turn too early"

    @pytest.mark.parametrize(
        "content",
        [b"\xff\0" * 99, b"[" * 99999, b'{"new": "form"}\n' * 3],
        ids=["bytes", "deep", "new"],
    )
    def test_an_unknown_transcript_parks(self, agent: Any, given: Any, content: bytes) -> None:
        (path := _file(given)).write_bytes(content)
        track = _read(agent, str(path))
        assert not track.fold.turns
        assert track.verdict(agent).verdict == "park", "it passes over what it does not know"

    @pytest.mark.parametrize("interactive", [True, False])
    def test_a_command_keeps_the_flags_and_the_prompt(
        self, agent: Any, process: AgentProcess, given: Any, interactive: bool
    ) -> None:
        given("commands")
        is_typed = interactive and getattr(agent, "starts_without_prompt", False)
        for text in [None] if is_typed else _TEXTS:
            _check_command(agent, agent.start(_conversation(process, interactive), text), text)

    @pytest.mark.parametrize("interactive", [True, False])
    def test_resuming_names_the_conversation(
        self, agent: Any, process: AgentProcess, given: Any, interactive: bool
    ) -> None:
        _, transcript = given("commands", "recorded")(process)
        conversation = _conversation(process, interactive)._replace(transcript=transcript)
        argv = agent.resume(conversation, "--go on")
        is_typed = interactive and getattr(agent, "resumes_without_prompt", False)
        _check_command(agent, argv, None if is_typed else "--go on")
        name = getattr(agent, "conversation_id", lambda _: None)(transcript)
        is_named = any(each and each in " ".join(argv) for each in (name, transcript))
        assert is_named, "`resume` would begin a blank conversation"

    def test_restoring_names_the_conversation(
        self, agent: Any, process: AgentProcess, given: Any
    ) -> None:
        if not hasattr(agent, "resuming"):
            pytest.skip("it has no `resuming`")
        _, transcript = given("transcript", "recorded")(process)
        is_named = re.search(r"\{(id|transcript)\}", " ".join(agent.resuming.words))
        assert is_named and agent.conversation_id(transcript), "it would restore a blank one"

    def test_each_permission_is_its_own_or_is_refused(
        self, agent: Any, process: AgentProcess, given: Any
    ) -> None:
        given("permissions")
        asked = [Permissions("read"), Permissions("edit"), Permissions("all")]
        grants: dict[str, Permissions] = {}
        for permissions in [*asked, Permissions("edit", ["make lint"])]:
            try:
                grant = repr(agent.grant(permissions, _conversation(process, interactive=False)))
            except BadInput:
                continue
            assert grant not in grants, f"{permissions} grants the same as {grants[grant]}"
            grants[grant] = permissions


class _Count:
    """The tokens of a transcript and of its subagents."""

    def __init__(self, agent: Any, transcript: str) -> None:
        self._agent, self._meter, self.track = agent, Meter(), Track(transcript, keep=1000)
        self._tracks = [self.track]

    def catch_up(self) -> tuple[int | None, ...] | None:
        for track in self._tracks:
            track.catch_up(self._agent, count=self._add)
        usage = self._meter.total.usage
        return (usage.input, usage.output, usage.cache_read, usage.cache_write) if usage else None

    def _add(self, entry: Spent | Bill | Subagent) -> None:
        if not isinstance(entry, Subagent):
            self._meter.add(entry, lambda _: None)
        elif all(track.transcript != entry.transcript for track in self._tracks):
            self._tracks.append(Track(entry.transcript))


def _observe(agent: Any, process: AgentProcess, screen: Screen) -> Any:
    return agent.observe(dataclasses.replace(process, screen=screen), screen)


def _read(agent: Any, transcript: str, mark: str | None = None) -> Track:
    return Track(transcript, mark, keep=1000).catch_up(agent)


def _takes(method: Any, declared: Callable[..., Any]) -> bool:
    _, *wanted = inspect.signature(declared).parameters.values()
    named = {each.name: None for each in wanted if each.kind is each.KEYWORD_ONLY}
    try:
        inspect.signature(method).bind(*wanted[: len(wanted) - len(named)], **named)
    except TypeError:
        return False
    return True


def _file(given: Any) -> Path:
    path = Path(given("transcript", "transcript"))
    if not os.path.isfile(path):
        pytest.skip("the transcript is not a file of its own")
    return path


def _conversation(process: AgentProcess, interactive: bool) -> Conversation:
    return Conversation(str(uuid.uuid4()), _FLAGS, interactive, process.cwd, process.env)


def _check_command(agent: Any, command: Sequence[str], prompt: str | None) -> None:
    argv = list(command)
    is_script = argv[:2] == ["sh", "-c"]  # which may give the prompt on standard input
    assert is_script or agent.recognises(argv), "it does not recognise its own command"
    assert _FLAGS in [argv[at : at + 2] for at in range(len(argv))], "the user's flags are lost"
    if prompt is not None:
        assert any(_holds(word, prompt) for word in argv), "the prompt is lost"
        options = argv[: argv.index("--")] if "--" in argv else argv
        is_option = prompt.startswith("-") and prompt in options and not is_script
        assert not is_option, f"the prompt {prompt!r} would be taken for an option"


def _holds(shaped: str, text: str) -> bool:
    """Is all of the text there, in order? A plugin may add characters to escape it."""
    rest = iter(shaped)
    return all(character in rest for character in text.strip())
