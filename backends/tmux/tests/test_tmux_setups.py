"""People's own hooks and plugins, and what one caller must not leave to the next."""

import os
import shutil
import time

import pytest
from support.harness import ending, finish

import muxcore
from muxcore.testing import wait_until

HOOKED = [
    "new-session",
    "new-window",
    "split-window",
    "display-message",
    "show-options",
    "show-environment",
    "set-environment",
    "set-option",
    "select-pane",
    "pipe-pane",
    "load-buffer",
    "paste-buffer",
    "copy-mode",
    "capture-pane",
    "kill-pane",
]


def environment_of(harness, **options):
    launch = harness.launch("sh", "-c", "env -0 > ~/env", **options)
    assert ending(launch) == ("exited", 0)
    return dict(entry.split("=", 1) for entry in harness.sandbox.read("env").split("\0")[:-1])


@pytest.mark.parametrize("hook", ["run-shell 'echo noise; exit 127'", "select-window -t :99"])
def test_hooks_that_fail_harm_nothing(harness, hook):
    lines = [f'set-hook -g after-{command} "{hook}"\n' for command in HOOKED]
    harness.sandbox.write(".tmux.conf", "".join(lines))
    launches = [harness.launch(), harness.launch()]
    assert len(harness.panes()) == 2
    pane = launches[0].pane_handle()
    os.environ.update(TMUX=f"{pane.details['socket']},{harness.server().pid},0", TMUX_PANE=pane.id)
    launches.append(harness.launch(place="split"))
    assert harness.panes("#{window_panes}") == ["2", "2", "1"]
    screen = harness.backend.screen(pane)
    assert (
        str(len(screen.rows)) == harness.panes("#{pane_height}")[0] and "noise" not in screen.styled
    )
    for launch in launches:
        harness.finish(launch)
        launch.close()
    assert harness.panes() == []


def test_server_keeps_nothing_of_its_caller(harness, monkeypatch):
    (first := harness.home / "first").mkdir()
    with monkeypatch.context() as caller:
        caller.chdir(first)
        for name in ("CLAUDECODE", "KEY", "SSH_AUTH_SOCK"):
            caller.setenv(name, "of-the-first")
        env = environment_of(harness)
    assert env["KEY"] == "of-the-first" and "CLAUDECODE" not in env
    server = harness.server()
    assert server.cwd() == "/"
    kept = [server.environ(), server.cmdline(), environment_of(harness)]
    kept += [harness.tmux("show-environment", scope) for scope in ("-g", "-tmuxcore")]
    assert "first" not in str(kept)


@pytest.mark.parametrize("session", [None, "theirs"])
def test_pane_has_its_callers_environment_on_a_persons_server(harness, monkeypatch, session):
    with monkeypatch.context() as person:
        person.setenv("THEIRS", "kept\nFAKE=x")
        harness.tmux("new-session", "-ds", "theirs", "cat")
    for value in ("a 'b' \"$HOME\" ~ #{pid} \\ ;\n%if é\udcff", "x" * 100_000):
        os.environ.update(MINE=value, ZELLIJ="0")
        where = {"session": session} if session else {}
        env = environment_of(harness, **where)
        assert env["MINE"] == value and not {"THEIRS", "ZELLIJ"} & env.keys()
        assert env["TMUX_PANE"] and env["TERM"].startswith(("tmux", "screen"))
    harness.tmux("new-window", "-t", session or "muxcore", "echo $THEIRS$MINE > ~/seen")
    assert wait_until(lambda: harness.sandbox.read("seen"), "the window") == "kept FAKE=x\n"


def test_pane_beside_a_background_one_has_its_callers_environment(harness):
    pane = harness.launch().pane_handle()
    os.environ.update(TMUX=f"{pane.details['socket']},{harness.server().pid},0", TMUX_PANE=pane.id)
    os.environ["KEY"] = "of the child's caller"
    assert environment_of(harness, place="split")["KEY"] == "of the child's caller"
    assert harness.panes("#{window_panes}") == ["2", "2"]


@pytest.mark.parametrize("server", ["none", "a person's"])
def test_callers_that_race_see_only_their_own_variables(harness, monkeypatch, server):
    slow = "set-hook -g after-new-{} \"run-shell 'sleep 0.2'\"\n"
    harness.sandbox.write(".tmux.conf", slow.format("session") + slow.format("window"))
    if server != "none":
        with monkeypatch.context() as person:
            person.setenv("OWN_OF_THE_PERSON", "x")
            harness.tmux("new-session", "-ds", "theirs", "cat")
    launchers = []
    for number in range(6):
        with monkeypatch.context() as caller:
            caller.setenv(f"OWN_{number}", "x")
            launchers.append(harness.start_cli("launch", "--wait", "sh", "-c", "env | grep ^OWN_"))
    assert [finish(each).stdout for each in launchers] == [f"OWN_{n}=x\n" for n in range(6)]
    assert harness.panes("#{session_name}").count("muxcore") == 6


def test_no_value_is_on_a_command_line(harness):
    harness.sandbox.script("tmux", f'echo "$*" >> ~/calls; exec {shutil.which("tmux")} "$@"')
    os.environ["KEY"] = "hunter2"
    assert [environment_of(harness)["KEY"] for _ in range(2)] == ["hunter2"] * 2
    assert "source-file" in harness.sandbox.read("calls")
    assert "hunter2" not in harness.sandbox.read("calls")


def test_restore_leaves_the_only_pane_alone(harness):
    """A stand-in for tmux-resurrect, with the rule by which that replaces a pane."""
    harness.sandbox.script(
        "restore",
        '[ -n "$(tmux show-option -gqv @resurrect-never-overwrite)" ] && exit\n'
        '[ "$(tmux list-panes -a | wc -l)" -ne 1 ] || tmux split-window \\; kill-pane -t%0',
    )
    launch = harness.launch()
    harness.tmux("run-shell", "restore")
    harness.finish(launch)


def test_window_name_that_tmux_rejects(harness):
    """A stand-in for tmux 3.7, which allows neither . nor : in a name."""
    harness.sandbox.script(
        "tmux",
        "for last; do :; done\n"
        "grep -qs a.b:c \"$last\" && echo 'invalid window name: a.b:c' >&2 && exit 1\n"
        f'exec {shutil.which("tmux")} "$@"',
    )
    for _ in range(2):
        harness.backend.split(muxcore.SplitRequest("/", {}, "a.b:c", time.monotonic() + 60))
    assert harness.panes("#{window_name}") == ["a_b_c"] * 2
