"""The class that the author of an agent plugin inherits. It needs samples, and not the agent."""

import os
import random
import time
import uuid
from collections.abc import Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pytest

from muxcore.agent_protocol import (
    Agent,
    AgentProcess,
    AgentSpec,
    BuildsCommands,
    Conversation,
    KeepsTranscript,
    Observes,
    ShapesText,
)
from muxcore.agents.records import Track
from muxcore.screen import Screen
from muxcore.testing.isolation import Sandbox

_STRANGE_SCREENS = ["", "\n" * 23, "$ ", "Some new version\n\nType here: ", "\x1b[31m\u2500" * 99]
_TEXTS = ["hello", "!touch x", "/tmp is full", "look at @file", "--help", "a\nb\n\nc", "é " * 9999]


class AgentSuite:
    """Subclass this under a name that begins with `Test`, and supply `agent_name`.

    A plugin that observes also supplies `idle_screen` and `dialog_screen`, and one that keeps a
    transcript supplies `transcript`. Checks of the parts that a plugin lacks are skipped.
    """

    @pytest.fixture
    def sandbox(self) -> Iterator[Sandbox]:
        with Sandbox() as entered:
            yield entered

    @pytest.fixture
    def spec(self, agent_name: str) -> AgentSpec:
        found = entry_points(group="muxcore.agents", name=agent_name)
        assert found, f"no entry point named {agent_name} in muxcore.agents: install the plugin"
        spec = found[agent_name].load().muxcore_agent()
        assert isinstance(spec, AgentSpec)
        return spec

    @pytest.fixture
    def agent(self, spec: AgentSpec, sandbox: Sandbox) -> Agent:
        return spec.create()

    @pytest.fixture
    def process(self, spec: AgentSpec, sandbox: Sandbox) -> AgentProcess:
        """The test's own process, passed off as an agent that started an hour ago."""
        pid, started = os.getpid(), time.time() - 3600
        return AgentProcess(
            pid, [spec.program], str(sandbox.home), dict(os.environ), started, [pid]
        )

    @pytest.fixture
    def idle_screen(self) -> Screen:
        """The agent waits for a prompt. Write any record that says so into the sandbox."""
        pytest.fail("supply the fixture `idle_screen`")

    @pytest.fixture
    def dialog_screen(self) -> Screen:
        """The agent asks a question, or shows a menu."""
        pytest.fail("supply the fixture `dialog_screen`")

    @pytest.fixture
    def transcript(self) -> str:
        """A copy, which the checks may damage, of a transcript whose last turn is done."""
        pytest.fail("supply the fixture `transcript`")

    def test_it_is_registered_under_its_name(self, spec: AgentSpec, agent_name: str) -> None:
        assert (spec.name, spec.protocol) == (agent_name, 1)

    def test_it_recognises_its_program_and_no_other(self, agent: Agent, spec: AgentSpec) -> None:
        name = spec.program
        assert agent.recognises([name])
        assert agent.recognises([f"/opt/bin/{name}"])
        for argv in ([""], ["sh"], ["vi", name], [f"{name}-notes"], [f"/opt/{name}/bin/make"]):
            assert not agent.recognises(argv), argv

    def test_a_strange_screen_is_unknown(self, agent: Any, process: AgentProcess) -> None:
        _needs(agent, Observes)
        for text in _STRANGE_SCREENS:
            for cursor in ((0, 0), (2, 11), (500, 500)):
                seen = agent.observe(process, Screen(text, cursor))
                assert seen.activity in ("unknown", "starting"), text
                assert not seen.takes_prompt

    def test_it_takes_a_prompt_when_idle(
        self, agent: Any, process: AgentProcess, request: pytest.FixtureRequest
    ) -> None:
        _needs(agent, Observes)
        seen = agent.observe(process, request.getfixturevalue("idle_screen"))
        assert seen[:4] == ("idle", None, "empty", True)

    def test_it_takes_no_prompt_at_a_dialog(
        self, agent: Any, process: AgentProcess, request: pytest.FixtureRequest
    ) -> None:
        _needs(agent, Observes)
        seen = agent.observe(process, request.getfixturevalue("dialog_screen"))
        assert (seen.activity, seen.takes_prompt) == ("blocked", False)
        assert seen.dialog

    @pytest.mark.parametrize("sample", ["idle_screen", "dialog_screen"])
    def test_a_half_drawn_screen_is_no_error(
        self, agent: Any, process: AgentProcess, request: pytest.FixtureRequest, sample: str
    ) -> None:
        _needs(agent, Observes)
        whole = request.getfixturevalue(sample)
        rows = whole.styled.split("\n")
        for count in range(len(rows)):
            for part in (rows[:count], rows[count:], rows[:count] + [""] * (len(rows) - count)):
                seen = agent.observe(process, Screen("\n".join(part), whole.cursor, whole.title))
                assert not (seen.takes_prompt and seen.box == "hidden")

    def test_literal_text_is_kept_whole_and_is_no_command(self, agent: Any) -> None:
        _needs(agent, ShapesText)
        for text in _TEXTS:
            keystrokes = agent.keystrokes(text, literal=True)
            assert _holds(keystrokes.paste, text)
            assert not keystrokes.is_command

    def test_a_process_with_no_records_has_no_turns(
        self, agent: Any, process: AgentProcess
    ) -> None:
        _needs(agent, KeepsTranscript)
        transcript = agent.transcript(process)
        assert transcript is None or not _read(agent, transcript).fold.turns

    def test_it_reads_turns_after_a_mark(self, agent: Any, request: pytest.FixtureRequest) -> None:
        _needs(agent, KeepsTranscript)
        transcript = request.getfixturevalue("transcript")
        track = _read(agent, transcript)
        last = track.fold.turns[-1]
        assert last.state == "done"
        assert last.prompt
        assert last.answer
        assert track.verdict(agent).verdict == "finished"
        later = _read(agent, transcript, track.mark)
        assert not later.fold.turns
        assert later.verdict(agent).verdict == "restart"

    def test_a_cut_transcript_gives_no_wrong_answer(
        self, agent: Any, request: pytest.FixtureRequest
    ) -> None:
        path = _file(agent, request)
        whole, turns = path.read_bytes(), _read(agent, str(path)).fold.turns
        for length in random.Random(0).sample(range(len(whole)), min(len(whole), 300)):
            path.write_bytes(whole[:length])
            track = _read(agent, str(path))
            cut = track.fold.turns
            answers = {turn.answer for turn in cut if turn.state == "done" and turn.sure}
            assert answers <= {turn.answer for turn in turns}
            if track.verdict(agent).verdict == "finished":
                assert cut[-1].state == "done"

    @pytest.mark.parametrize(
        "content",
        [b"\xff\0" * 99, b"[" * 99999, b'{"new": "form"}\n' * 3],
        ids=["bytes", "deep", "new"],
    )
    def test_an_unknown_transcript_parks(
        self, agent: Any, request: pytest.FixtureRequest, content: bytes
    ) -> None:
        path = _file(agent, request)
        path.write_bytes(content)
        track = _read(agent, str(path))
        assert not track.fold.turns
        judgement = track.verdict(agent)
        assert judgement.verdict == "park"
        assert judgement.why

    @pytest.mark.parametrize("interactive", [True, False])
    def test_a_command_keeps_the_flags_and_the_prompt(
        self, agent: Any, process: AgentProcess, interactive: bool
    ) -> None:
        _needs(agent, BuildsCommands)
        args = ["--model", "two words"]
        conversation = Conversation(str(uuid.uuid4()), args, interactive, process.cwd, process.env)
        for text in _TEXTS:
            argv = list(agent.start(conversation, text))
            assert agent.recognises(argv)
            assert args in [argv[index : index + 2] for index in range(len(argv))]
            assert any(_holds(word, text) for word in argv)


def _read(agent: KeepsTranscript, transcript: str, mark: str | None = None) -> Track:
    return Track(transcript, mark, keep=1000).catch_up(agent)


def _needs(agent: Agent, part: type) -> None:
    if not isinstance(agent, part):
        pytest.skip(f"the plugin does not implement {part.__name__}")


def _file(agent: Agent, request: pytest.FixtureRequest) -> Path:
    _needs(agent, KeepsTranscript)
    path = Path(request.getfixturevalue("transcript"))
    if not os.path.isfile(path):
        pytest.skip("the transcript is not a file of its own")
    return path


def _holds(shaped: str, text: str) -> bool:
    """Is all of the text there, in order? A plugin may add characters to escape it."""
    rest = iter(shaped)
    return all(character in rest for character in text.strip())
