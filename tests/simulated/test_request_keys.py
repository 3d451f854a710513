"""A request that is repeated under its key takes effect once, and another request is refused."""

import contextlib
import os

import pytest
from support.plans import held, job, step

import muxcore
from muxcore.messages import answers
from muxcore.messages.input import Input, NotListening
from muxcore.verbs.keys import Keys
from muxcore.verbs.resume import Resume


def test_two_askers_under_one_key_get_the_one_answer(world, monkeypatch):
    def slowly(*arguments):
        world.sleep(1)  # so that each has looked for the key before either stores its message
        return answers.ask(*arguments)

    monkeypatch.setattr("muxcore.verbs.ask.ask", slowly)
    ref = world.client.launch(agent="robot").id
    askers = [world.start(lambda client: client.get(ref).ask("Why?", key="k")) for _ in "ab"]
    first, second = (asker.wait() for asker in askers)
    assert (first, first.turn, world.heard) == (second, "done", ["Why?"])


@pytest.mark.parametrize(
    "other",
    [{"cwd": "/"}, {"env": {"A": "other"}}, {"env": {}}, {"name": "n"}, {"close": True}],
    ids=str,
)
def test_a_launchs_key_refuses_another_request(world, other):
    asked = {"env": {"A": "secret-value"}, "key": "k"}
    first = world.client.launch(["log", "a"], **asked)
    with pytest.raises(muxcore.Refused, match=first.id):
        world.client.launch(["log", "a"], **asked | other)
    assert not any(b"secret-value" in each.read_bytes() for each in world.state_dir.glob("*.db*"))


def test_a_key_goes_by_the_real_directory_and_not_by_the_callers_patience(world):
    (world.home / "link").symlink_to(world.home)
    first = world.client.launch(["log", "a"], key="k")
    assert world.client.launch(["log", "a"], key="k", cwd="link", timeout=5).id == first.id
    os.chdir("/")
    with pytest.raises(muxcore.Refused, match="another directory"):
        world.client.launch(["log", "a"], key="k")


def test_a_key_goes_by_the_launch_that_its_ref_meant(world):
    first = world.client.launch(["sh", "-c", "read-line"], name="n")
    world.client.call(Keys("n", ["Enter"], key="k"))
    first.wait(60)
    world.client.launch(["sh", "-c", "read-line"], name="n")
    world.client.call(Keys(first.id, ["Enter"], key="k"))
    with pytest.raises(muxcore.Refused, match="another recipient"):
        world.client.call(Keys("n", ["Enter"], key="k"))


def test_keys_that_ended_their_command_can_be_repeated(world):
    launch = world.client.launch(["sh", "-c", "read-line"])
    for _ in range(2):
        launch.keys("x", "Enter", key="k")
        launch.wait(60)
    assert world.heard == ["x"]


@pytest.mark.parametrize("pressed", [0, 1])
def test_keys_that_failed_are_pressed_or_fail_again(world, monkeypatch, pressed):
    launch, send = world.client.launch(["sh", "-c", "read-line"]), Input.send

    def send_some(to, keys):
        if keys == "x\r"[pressed]:
            raise NotListening("it is suspended")
        send(to, keys)

    with monkeypatch.context() as patch, pytest.raises(muxcore.MuxcoreError):
        patch.setattr(Input, "send", send_some)
        launch.keys("x", "Enter", key="k")
    again = pytest.raises(muxcore.MuxcoreError, match="after 1 key")
    with again if pressed else contextlib.nullcontext():
        launch.keys("x", "Enter", key="k")
    world.sleep(1)
    assert world.heard == ([] if pressed else ["x"])


def test_a_fresh_run_and_a_resumed_retry_happen_once_under_their_keys(world):
    plan = world.plan(job("j", step("a"), step("b", ["sh", "-c", "log b; false"])))
    world.client.run(plan)
    drivers = [world.start_driver(fresh=True, key="k") for _ in "ab"]
    assert [driver.wait() for driver in drivers] == ["parked"] * 2
    for ref in (plan, plan, None, None):
        resumed = world.client.call(Resume(ref, retry=["j"], key=f"for {ref}"))
        assert [run.state for run in resumed.runs] == ["parked"]
    assert world.log == ["a", "b", "a", "b", "b", "b"]


@pytest.mark.parametrize("target", ["run", "job"])
def test_a_repeated_abort_spares_the_try_that_came_after_it(world, target):
    world.plan(job("j", held("a")))
    driver, run = world.drive(until="a"), world.run()
    thing = run if target == "run" else run.job("j")
    thing.abort(key="k")
    assert driver.wait() == "aborted"
    world.start(lambda client: client.get(run.id).resume(retry=["j"]))
    world.sleep(10)
    assert (thing.abort(key="k").state, world.log) == ("running", ["a", "a"])
    assert thing.abort(key="another").state == "aborted"
