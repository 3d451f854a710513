"""What a launch leaves in a person's set-up, and what it says when that is in the way."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import Harness, ending
from support.system import IS_LINUX

import muxcore
from muxcore.system import linux
from muxcore.testing import require, wait_until

FORGET_IN_FISH = (
    "function forget -e fish_preexec; string match -q '*/runner.00' $argv; "
    "and history delete -eC -- $argv; end"
)
ATTACH = "TMUX= tmux -L own attach"


@pytest.mark.parametrize("gate", [True, False])
def test_no_bell_rings(harness, gate):
    harness.finish(harness.launch(gate=gate, ready_delay=2))
    assert set(harness.panes("#{window_bell_flag}")) == {"0"}


@pytest.mark.parametrize("gate", [True, False])
def test_binding_of_ctrl_u_never_fires(each_harness, gate):
    each_harness.sandbox.use_shell("zsh", r"bindkey -s '^U' 'echo fired > ~/harm\n'")
    each_harness.finish(each_harness.launch(gate=gate))
    each_harness.assert_quiet()


def test_text_that_appears_after_a_swallowed_line_is_not_run(harness):
    harness.sandbox.use_shell("zsh", "vared -p '> ' -c answer; print -z 'echo ran >> ~/harm;'")
    harness.finish(harness.launch())
    harness.assert_quiet()


@pytest.mark.sample("TMUX= tmux -L own attach-tmux", "export TMUX=; exec tmux -L own attach-pty")
@pytest.mark.parametrize("backend", ["tmux", "pty"])
@pytest.mark.parametrize("line", [ATTACH, f"export TMUX=; exec {ATTACH[6:]}"])
def test_start_up_that_attaches_a_session_is_named_and_can_be_guarded(sandbox, backend, line):
    harness = Harness(sandbox, backend)
    require("tmux")
    harness.tmux("-L", "own", "new-session", "-d", "env", "bystander")
    sandbox.use_shell("bash", line)
    with pytest.raises(muxcore.LaunchFailed) as failure:
        harness.launch(timeout=5)
    advice = failure.value.status.error
    assert "start-up runs tmux" in advice and "MUXCORE_PANE" in advice
    assert "--no-gate" not in advice
    sandbox.use_shell("bash", f'[ -n "$MUXCORE_PANE" ] || {{ {line}; }}')
    harness.finish(harness.launch())
    harness.assert_quiet()


def test_launch_can_wait_for_an_environment_that_loads_after_the_prompt(harness):
    late = "load() { [[ -e ~/go ]] && export LATE=yes || sched +1 load }; sched +1 load"
    harness.sandbox.use_shell("zsh", late)
    os.environ.update(MUXCORE_READY_VARIABLE="LATE", LATE="the caller's")
    reports = []
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch, progress=reports.append)
        wait_until(lambda: attempt.done() or "(send 2)" in "".join(reports), "a second try")
        harness.sandbox.write("go", "")
    harness.finish(attempt.result())
    assert [start["env"].get("LATE") for start in harness.starts()] == ["yes"]
    harness.assert_quiet()


def test_variable_that_never_comes_is_named(harness):
    os.environ["MUXCORE_READY_VARIABLE"] = "NEVER"
    with pytest.raises(muxcore.LaunchFailed, match=r"NEVER.*MUXCORE_READY_VARIABLE"):
        harness.launch(timeout=5)
    assert harness.starts() == []


@pytest.mark.parametrize(
    ("shell", "remedy", "listing"),
    [
        ("bash", "HISTCONTROL=ignorespace", "history"),
        ("zsh", "setopt hist_ignore_space", "fc -l 1"),
        ("fish", FORGET_IN_FISH, "history"),
    ],
)
def test_documented_setting_keeps_the_line_out_of_history(harness, shell, remedy, listing):
    harness.sandbox.use_shell(shell, remedy)
    launch = harness.launch("true")
    assert ending(launch) == ("exited", 0)
    for line in ("echo kept", f"{listing} > listed; mv listed history"):
        harness.await_prompt(launch)
        harness.type(launch, f"{line}\r")
    harness.await_file("history")
    assert "echo kept" in harness.sandbox.read("history")
    assert "runner.00" not in harness.sandbox.read("history")


@pytest.mark.skipif(sys.platform != "linux", reason="its interpreter is a script")
def test_close_needs_no_session_from_posix_spawn(harness, monkeypatch):
    """conda-forge's Pythons cannot give one. This stands in for them in the runner."""
    python = harness.sandbox.script(
        "python-without-setsid",
        f'[ "$1" = -SI ] && [ $# = 2 ] || exec {sys.executable} "$@"\n'
        f"exec {sys.executable} -SI -c "
        "'import posix, sys; del posix.posix_spawn; exec(open(sys.argv[1]).read())' \"$2\"",
    )
    monkeypatch.setattr(sys, "executable", str(python))
    launch = harness.launch("true", close=True)
    assert ending(launch) == ("exited", 0)
    wait_until(lambda: not harness.panes(), "the pane to close")


@pytest.mark.skipif(not IS_LINUX, reason="changes what /proc says")
def test_system_that_gives_no_foreground_group_is_typed_at_blind(each_harness, monkeypatch):
    def as_gvisor_has_it(pid, stat=linux._stat):  # a stand-in: no terminal, group or flags
        name, fields = stat(pid)
        return name, fields and [*fields[:4], "0", "0", "0", *fields[7:]]

    monkeypatch.setattr(linux, "_stat", as_gvisor_has_it)
    launch = each_harness.launch(timeout=20)
    assert each_harness.backend.current_command(launch.pane_handle()) is None
    each_harness.finish(launch)
    assert len(each_harness.starts()) == 1
