"""`--place here`, typed at a real shell: the command behaves as if it had been typed itself."""

import os
import signal
import subprocess
import termios

import pexpect
import psutil
import pytest
from support.harness import PATIENCE, await_end, cli, command_of, ending
from support.plans import job, step

import muxcore
from muxcore.testing import require, wait_until

HERE = "muxcore launch --place here --name it --"


class Shell(pexpect.spawn):
    """On a terminal with no multiplexer. dash would put no modes right by itself."""

    def __init__(self, name):
        require(name)
        env = os.environ | {"PS1": "ready> ", "TERM": "xterm"}
        arguments = ["--norc", "-i"] if name == "bash" else ["-i"]
        super().__init__(name, arguments, env=env, encoding="utf-8", timeout=PATIENCE)
        self.delaybeforesend = None
        self.expect("ready> ")
        self.modes = termios.tcgetattr(self.child_fd)

    def run(self, line):
        self.sendline(line)
        return self.prompt()

    def prompt(self):
        self.expect("ready> ")
        return self.before.partition("\n")[2].replace("\r\n", "\n")

    def start(self, script, shows="up42"):
        self.sendline(f"{HERE} sh -c 'echo up$((6*7)); {script}'")
        self.expect(shows)
        return muxcore.get("it")

    def has_its_modes(self):
        return termios.tcgetattr(self.child_fd) == self.modes


@pytest.fixture
def shell(harness, request):
    with Shell(getattr(request, "param", "dash")) as opened:
        yield opened


def test_it_prints_only_what_the_command_does_and_exits_with_its_status(shell):
    shell.run("cd /usr; export WORD=mine")
    script = 'echo "$WORD $PWD"; cat <&5; exit 7'
    said = shell.run(f"echo five > ~/five; {HERE} sh -c '{script}' 5< ~/five; echo status $?")
    assert said == "mine /usr\nfive\nstatus 7\n" and shell.has_its_modes()
    launch = muxcore.get("it")
    assert (ending(launch), launch.logs()) == (("exited", 7), ("mine /usr\nfive\n", True))
    assert "mine /usr" in launch.capture()
    assert shell.run(f"{HERE} nope; echo status $?").endswith("PATH\nstatus 127\n")


def test_a_pipeline_keeps_its_streams_and_the_terminal(shell):
    assert shell.run(f"echo hi | {HERE} tr a-z A-Z") == "HI\n"
    assert muxcore.get("it").logs().complete is False
    assert shell.run(f"{HERE} sh -c 'echo a; echo b >&2; exit 3' 2>&1 | tr a-z A-Z") == "A\nB\n"
    launch = muxcore.get("it")
    assert (ending(launch), launch.logs()) == (("exited", 3), ("a\nb\n", True))
    assert shell.run(f"{HERE} yes | head -1") == "y\n"
    assert (
        shell.run(f"{HERE} sh -c '(await go; echo late) & echo soon' | (head -1; touch ~/go; cat)")
        == "soon\nlate\n"
    )
    shell.sendline(f"{HERE} sh -c 'echo up$((6*7)); read line; echo got $line' | cat")
    shell.expect("up42")
    with pytest.raises(muxcore.PaneGone, match="redirected"):
        muxcore.get("it").send("no")
    shell.sendline("typed")
    shell.expect("got typed")


@pytest.mark.parametrize(("script", "status"), [("exit 143", 143), ("kill $$", -signal.SIGTERM)])
def test_a_death_by_signal_is_passed_on_with_a_terminal_or_without(sandbox, script, status):
    argv = [*HERE.split(), "sh", "-c", script]
    assert subprocess.run(argv, capture_output=True).returncode == status
    with pexpect.spawn(argv[0], argv[1:], timeout=PATIENCE) as child:
        assert child.read() == b""
    assert (child.exitstatus or -child.signalstatus) == status


def test_it_takes_keys_messages_and_a_new_size_and_ctrl_c_ends_its_script(harness, shell):
    script = (
        'trap "stty size" WINCH; echo up$((6*7)); while :; do read line && echo "<$line>"; done'
    )
    harness.sandbox.script("twice", f"{HERE} sh -c '{script}'; touch ~/went-on")
    shell.sendline("twice")
    shell.expect("up42")
    shell.sendline("typed")
    shell.expect("<typed>")
    launch = muxcore.get("it")
    assert launch.send("sent").state == "delivered" and "<sent>" in launch.capture()
    shell.setwinsize(31, 101)
    shell.expect("31 101")
    shell.sendintr()
    shell.prompt()
    assert ending(launch) == ("exited", 130) and shell.has_its_modes()
    assert not (harness.home / "went-on").exists()


@pytest.mark.parametrize("shell", ["dash", "bash"], indirect=True)
def test_ctrl_z_then_bg_and_fg(harness, shell):
    launch = shell.start("await go; echo behind; read line; echo got $line")
    shell.sendcontrol("z")
    shell.expect("Stopped")
    shell.prompt()
    assert shell.has_its_modes() and command_of(launch).status() == psutil.STATUS_STOPPED
    with pytest.raises(muxcore.MuxcoreError, match="suspended"):
        launch.send("no", timeout=0.2)
    assert "up42" in launch.capture()
    shell.run("bg")
    harness.allow("go")
    shell.expect("behind")
    wait_until(lambda: "Stopped" in shell.run("jobs"), "the job to stop for its input")
    shell.sendline("fg")
    wait_until(lambda: not termios.tcgetattr(shell.child_fd)[1] & termios.OPOST, "the relay")
    shell.sendline("typed")
    shell.expect("got typed")
    shell.prompt()
    assert ending(launch) == ("exited", 0) and shell.has_its_modes()


def test_a_suspended_job_can_be_killed(shell):
    launch = shell.start("exec cat")
    shell.sendcontrol("z")
    shell.expect("Stopped")
    shell.run("kill %1; bg")
    assert ending(launch) == ("exited", 143)


def test_a_closed_terminal_hangs_up_on_the_command(shell):
    launch = shell.start("exec sleep 600")
    command = command_of(launch)
    family = [command, *command.parents()[:3]]
    shell.ptyproc.fileobj.close()
    assert ending(launch) == ("lost", None)
    await_end(*family)


def test_the_modes_come_back_even_if_muxcore_is_killed(shell):
    launch = shell.start("exec sleep 600")
    [relay] = psutil.Process(shell.pid).children()
    relay.kill()
    wait_until(shell.has_its_modes, "the modes")
    assert ending(launch) == ("lost", None)


def test_no_message_reaches_the_shell_and_its_pane_is_never_closed(harness):
    harness.enter_tmux()
    pane = harness.tmux("new-window", "-dPF", "#{pane_id}", "-c", harness.home, "sh")
    harness.tmux("send-keys", "-t", pane, f"{HERE} await go", "Enter")
    wait_until(lambda: "running" in cli("status", "it").stdout, "the launch")
    launch = muxcore.get("it")
    assert (launch.status().backend, launch.status().pane) == ("tmux", pane)
    cli("attach", "it")
    assert pane in harness.panes("#{?window_active,#{pane_id},}")
    harness.type = lambda _, keys: harness.tmux("send-keys", "-t", pane, "-l", keys)
    sender = harness.start_cli("send", "it", "--force", "touch leaked")
    wait_until(lambda: "touch leaked" in launch.capture(), "the message to be typed")
    launch.abort(close=True)
    sender.communicate()
    muxcore.prune(close=True)
    harness.assert_shell_ran_nothing(launch)


def test_a_repeat_under_a_key_runs_nothing_and_gives_the_same_status(harness):
    words = ["launch", "--place", "here", "--key", "k", "--", "sh", "-c", "echo ran; exit 4"]
    assert [(each.returncode, each.stdout) for each in (cli(*words), cli(*words))] == [
        (4, "ran\n"),
        (4, ""),
    ]


def test_what_has_no_terminal_of_its_own_refuses_it(harness):
    plan = harness.plan(job("j", step("a", place="here")))
    for words in (
        ["add", "q", "--name", "j"],
        ["launch", "--host", "far"],
        ["launch", "--session", "s"],
    ):
        done = cli(
            *words, "--place", "here", "--", "true", env=os.environ | {"MUXCORE_SSH": "false"}
        )
        assert done.returncode == 2 and "here" in done.stderr
    assert cli("run", plan).returncode == 2 and muxcore.index().launches == ()
