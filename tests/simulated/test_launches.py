"""The launcher, at shells that are slow or strange, and killed at each of its effects."""

import itertools

import pytest

import muxcore


@pytest.mark.parametrize("gate", [True, False], ids=["gate", "no-gate"])
@pytest.mark.parametrize(
    "startup",
    ["true", "sleep 5", "swallow-line", "swallow-line; swallow-line", "swallow-line; sleep 9"],
)
def test_whatever_the_shell_does_first_the_command_runs_once_and_gets_no_keys(world, startup, gate):
    world.startup = startup
    launch = world.client.launch(["sh", "-c", "log a; read-line"], gate=gate)
    world.sleep(60)
    assert (launch.state, world.log, world.heard) == ("running", ["a"], [])


def test_nothing_is_typed_until_the_shell_is_idle(world):
    world.startup = "hold shell"
    with pytest.raises(muxcore.LaunchFailed, match="not ready within 3s"):
        world.client.launch(["log", "a"], timeout=3)
    assert world.terminals()[0].typed == ""


def test_lines_that_the_shell_runs_after_a_failure_start_nothing(world):
    world.startup = "await shell"
    with pytest.raises(muxcore.LaunchFailed, match=r"typed 2 time\(s\)"):
        world.client.launch(["log", "a"], gate=False, timeout=4)
    world.release("shell")
    world.sleep(5)
    assert (world.terminals()[0].unread, world.log) == ("", [])


def test_a_shell_that_exits_fails_the_launch_without_waiting(world):
    world.startup, began = "hang-up", world.clock.now()
    with pytest.raises(muxcore.LaunchFailed, match="start-up files"):
        world.client.launch(["log", "a"])
    assert world.clock.now() - began < 2


def test_a_launcher_killed_at_each_effect_leaves_a_true_record_and_no_pane_or_secret(world):
    for number in itertools.count():
        name = f"launch-{number}"
        options = {"argv": ["log", name], "name": name, "env": {"TOKEN": "hush-hush"}}
        launcher = world.start(lambda client, options=options: client.launch(**options))
        launcher.effects_left = number
        launcher.wait()
        world.sleep(1)
        found = [each for each in world.client.index(all=True).launches if each.name == name]
        world.sleep(1)
        has_run = [each.state for each in found] == ["exited"]
        assert has_run or all(each.state == "failed" for each in found), number
        assert world.log.count(name) == has_run, number
        assert has_run or name not in [each.title for each in world.terminals()], number
        files = (path for path in world.state_dir.glob("launches/*/*") if path.is_file())
        assert not any(b"hush-hush" in path.read_bytes() for path in files), number
        if launcher.status == 0:
            break
    assert number > 10, "the stand-in has stopped finding the launcher's effects"


def test_two_launches_at_once_under_one_key_start_one_command(world):
    world.startup = "sleep 1"
    launchers = [world.start(lambda client: client.launch(["log", "a"], key="k").id) for _ in "ab"]
    assert len({launcher.wait() for launcher in launchers}) == 1
    assert world.log == ["a"]
