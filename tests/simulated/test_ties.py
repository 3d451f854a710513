"""Whose conversation is whose, for an agent that leaves no sign of it."""

import itertools

import pytest
from support.simulation.agent import RobotPlugin

from muxcore.agents import ties
from muxcore.entries import End, Prompt, Spent, Text
from muxcore.launches.folder import LaunchFolder


class Shy:
    """A stand-in for such an agent, which the robot's plugin reads.

    It answers a prompt with that prompt and its conversation's name, and shows both. With `--late`
    it records a turn only at its end. `/new` begins another conversation.
    """

    def __init__(self, world):
        self.world, self.strangers = world, False
        self._names = (f"talk-{number}" for number in itertools.count(1))

    def __call__(self, world, process, *words):
        terminal, draft, shown = process.terminal, "", []
        process.argv = ["robot"]  # as a program does that sets its title
        terminal.line_mode, name = False, _named(words) or next(self._names)

        def show(activity, box=""):
            terminal.text = "\n".join([f"robot is {activity}", *shown, f"> {box}"])

        def take_turn(prompt):
            began = Prompt(prompt, world.clock.wall_time())
            shown.append(prompt)
            show("working")
            if "--late" not in words:
                self.record(name, began)
            world.clock.sleep(10)
            shown.append("LGTM" if prompt == "Good?" else f"{prompt[:20]} in {name}")
            self.record(name, *[began] * ("--late" in words), *_said(shown[-1]))

        world.clock.sleep(0.5)
        if words and not words[-1].startswith("--"):
            take_turn(words[-1].replace("@file", "From a file"))
        while "--once" not in words:
            show("idle", draft)
            for key in terminal.read():
                if key == "\r" and draft == "/new":
                    name, shown[:] = next(self._names), []
                elif key == "\r":
                    take_turn(draft)
                draft = "" if key in "\r\x15" else draft + key

    def record(self, name, *entries):
        dated = (each._replace(time=each.time or self.world.clock.wall_time()) for each in entries)
        self.world.transcripts.setdefault(name, []).extend(dated)

    def start(self, *words):
        return self.world.client.launch(["robot", *words], agent="robot")

    def type(self, launch, text):
        """As a person does, with no word to muxcore."""
        self.world.sleep(1)
        launch.keys(*("Space" if key == " " else key for key in text), "Enter")
        self.world.sleep(12)


def _said(answer):
    return Spent(100, 0, cost=1), Text(answer), End("done")


def _named(words):
    return next((word[10:] for word in words if word.startswith("--session=")), None)


@pytest.fixture
def shy(world, monkeypatch):
    world.programs["robot"] = shy = Shy(world)

    def has_company(agent, process, besides=()):
        robots = {each.pid for each in world.machine.living() if each.argv[0] == "robot"}
        return shy.strangers or bool(robots - {process.pid, *besides})

    methods = {
        "transcript": lambda self, process: _named(process.argv),
        "candidates": lambda self, process, since: list(world.transcripts),
        "took_prompt": lambda self, process, screen, text: text in screen.rows,
    }
    for name, method in methods.items():
        monkeypatch.setattr(RobotPlugin, name, method, raising=False)
    monkeypatch.setattr(ties, "has_company", has_company)
    return shy


def conversations(*launches):
    return [launch.status().conversation for launch in launches]


def ask_at_once(world, launches, prompt):
    askers = [
        world.start(lambda client, ref=each.id: client.get(ref).ask(prompt).answer)
        for each in launches
    ]
    return [asker.wait() for asker in askers]


@pytest.mark.parametrize("flags", [(), ("--late",)], ids=["at once", "late"])
def test_twins_that_are_asked_the_same_each_give_their_own_answer(world, shy, flags):
    twins = [shy.start(*flags) for _ in range(3)]
    assert ask_at_once(world, twins, "Who?") == [f"Who? in talk-{n}" for n in (1, 2, 3)]


def test_so_do_twins_that_have_left_the_conversations_that_their_commands_name(world, shy):
    twins = [shy.start(f"--session={name}", "--late") for name in "ab"]
    assert ask_at_once(world, twins, "Who?") == ["Who? in a", "Who? in b"]
    for launch in twins:
        shy.type(launch, "/new")
    assert ask_at_once(world, twins, "Who?") == ["Who? in talk-1", "Who? in talk-2"]
    assert [launch.status().usage.input for launch in twins] == [200, 200]


def test_twins_with_one_prompt_in_their_commands_are_tied_only_by_a_message(world, shy):
    twins = [shy.start(*flags, "Go") for flags in (["--late"], [])]
    for _ in range(3):
        world.sleep(5)
        assert conversations(*twins)[0] is None
        assert conversations(*twins)[1] in (None, "talk-2")
    assert twins[0].ask("Who?").answer == "Who? in talk-1"
    assert conversations(*twins) == ["talk-1", "talk-2"]


@pytest.mark.parametrize("gap", [3, 60], ids=["overlapping", "one after the other"])
def test_one_shots_that_ended_unseen_are_told_apart_by_when_they_ran(world, shy, gap):
    first = shy.start("--once", "Go")
    world.sleep(gap)
    second = shy.start("--once", "Go")
    world.sleep(60)
    assert conversations(first, second) == ["talk-1", "talk-2"]
    assert first.status().usage.input == second.status().usage.input == 100


def test_a_twin_that_has_ended_unseen_keeps_its_record(world, shy):
    slow = shy.start("--late", "Go")
    twin = shy.start("--once", "Go")
    world.sleep(3)
    twin.abort()
    assert (conversations(slow), list(world.transcripts)) == ([None], ["talk-2"])


def test_long_prompts_that_differ_only_at_their_ends_tell_one_shots_apart(world, shy):
    pair = [shy.start("--once", "Mind the rules. " * 99 + task) for task in "ab"]
    world.sleep(60)
    assert conversations(*pair) == ["talk-1", "talk-2"]


def test_a_one_shot_that_ended_unseen_is_tied_by_the_name_in_its_command(world, shy):
    launch = shy.start("--once", "--session=a", "@file")
    world.sleep(60)
    assert conversations(launch) == ["a"]


@pytest.mark.parametrize("strangers", [False, True])
def test_a_prompt_from_a_file_is_followed_if_the_agent_is_alone(world, shy, strangers):
    shy.strangers, launch = strangers, shy.start("--once", "@file")
    world.sleep(3)
    assert conversations(launch) == [None if strangers else "talk-1"]


def test_a_person_who_types_is_followed_also_into_a_new_conversation(shy):
    launch = shy.start()
    shy.type(launch, "One")
    assert conversations(launch) == ["talk-1"]
    shy.type(launch, "/new")
    shy.type(launch, "Two")
    assert (conversations(launch), launch.status().usage.input) == (["talk-2"], 200)


def test_the_screen_never_chooses_between_two(shy):
    pair = [shy.start(), shy.start()]
    shy.type(pair[0], "Good?")
    assert conversations(*pair) == [None, None]
    shy.type(pair[1], "Good?")
    assert conversations(*pair) == [None, None]
    assert pair[1].ask("Who?").answer == "Who? in talk-2"
    assert conversations(*pair) == [None, "talk-2"]


@pytest.mark.parametrize("prompt", ["Good?", "Fine?"])
def test_a_stranger_that_came_and_went_with_the_same_answer_takes_no_tie(world, shy, prompt):
    launch = shy.start()
    for text in ("Good?", "And now?"):
        launch.ask(text)
    world.sleep(5)
    shy.record("stranger", Prompt(prompt), *_said("LGTM"))
    assert (conversations(launch), launch.status().usage.input) == (["talk-1"], 200)


def test_a_sender_that_died_as_it_typed_holds_up_no_twin(world, shy):
    first, second = shy.start(), shy.start()
    world.sleep(1)
    ties.expect(
        LaunchFolder(world.state_dir, first.id), ties.Expected("Who?", world.clock.wall_time())
    )
    world.sleep(1)
    assert second.ask("Who?").answer == "Who? in talk-2"
    assert conversations(first, second) == [None, "talk-2"]


def test_a_stranger_that_is_asked_the_same_and_records_it_first_is_not_heard(world, shy):
    shy.strangers, launch = True, shy.start("--late")
    asker = world.start(lambda client: client.get(launch.id).ask("Who?").answer)
    world.sleep(6)
    shy.record("stranger", Prompt("Who?"), *_said("The stranger"))
    assert asker.wait() == "Who? in talk-1"


def test_nor_is_a_stranger_with_the_same_prompt_in_its_command(world, shy):
    shy.strangers, launch = True, shy.start("--late", "Go")
    world.sleep(2)
    shy.record("stranger", Prompt("Go"), *_said("The stranger"))
    assert conversations(launch) == [None]
    world.sleep(20)
    assert conversations(launch) == [None]


def test_a_conversation_that_an_ended_neighbour_had_can_be_taken_over(world, shy):
    first, second = shy.start(), shy.start()
    first.ask("One")
    first.abort()
    world.sleep(5)
    shy._names = iter(["talk-1"])  # as `/resume` does
    shy.type(second, "/new")
    assert second.ask("Two").answer == "Two in talk-1"
    assert second.status().usage.input == 100
