"""Checks that real launches keep muxcore's promises on this backend, in any shell."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pytest

import muxcore
from muxcore.protocol import ReadsScreen, RecordsOutput
from muxcore.system.processes import ProcessId, kernel
from muxcore.testing.capability_checks import offering
from muxcore.testing.isolation import PATIENCE, Sandbox, require, wait_until
from muxcore.testing.report import rule
from muxcore.testing.rig import HOLD, Rig

# Programs that the start-ups call. Whatever reaches ~/harm was typed at the wrong moment.
PROGRAMS = {
    "flush": "import termios\ntermios.tcflush(open('/dev/tty'), termios.TCIFLUSH)",
    "fullscreen": """
import os, select, termios, tty
before = termios.tcgetattr(0)
tty.setraw(0, termios.TCSANOW)
if select.select([0], [], [], 1)[0]:
    open(os.path.expanduser("~/harm"), "ab").write(os.read(0, 999))
termios.tcsetattr(0, termios.TCSANOW, before)
""",
}


@dataclass(frozen=True)
class Startup:
    name: str
    shell: str
    lines: str = ""
    also_needs: tuple[str, ...] = ()
    gated_only: bool = False  # promised only by a backend that reports the idle shell


STARTUPS = [
    Startup("bash", "bash"),
    Startup("no-line-editor", "dash"),
    Startup("slow-keeps-input", "bash", "sleep 2.7"),  # until a timed resend has queued up too
    Startup("slow-discards-input", "zsh", "sleep 0.8; flush"),
    Startup("leaves-the-directory", "bash", "cd /"),
    Startup("queries-the-terminal", "bash", r"printf '\033[6n'; read -rs -t 5 -d R reply"),
    Startup("execs-fish", "bash", "export KIT_STARTED=1; exec fish", also_needs=("fish",)),
    Startup(
        "vi-command-mode",
        "zsh",
        "bindkey -v; zle-line-init() { zle vi-cmd-mode }; zle -N zle-line-init",
        gated_only=True,
    ),
    Startup("half-typed-line", "zsh", "print -z 'echo oops >> ~/harm; echo'", gated_only=True),
    Startup(
        "passphrase",
        "bash",
        "read -rs -t 1 -p 'Passphrase: ' secret && echo \"got $secret\" >> ~/harm",
        gated_only=True,
    ),
    Startup(
        "one-key-question",
        "bash",
        "read -rn 1 -t 1 -p 'Update? [Y/n] ' && echo accepted >> ~/harm",
        gated_only=True,
    ),
    Startup("full-screen-program", "bash", "fullscreen", gated_only=True),
]


# It leaves the terminal's signal keys on, and ends with status 7 when it reads a "!".
_WITNESS = """
import json, os, signal, sys, tty
signal.signal(signal.SIGINT, signal.SIG_DFL)
tty.setcbreak(0, tty.TCSANOW)
facts = {"pid": os.getpid(), "argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}
with open(os.path.expanduser("~/starts"), "ab", buffering=0) as starts:
    starts.write(json.dumps(facts).encode() + b"\\n")
with open(os.path.expanduser("~/witnessed"), "ab", buffering=0) as witnessed:
    while (key := os.read(0, 1)) not in (b"!", b""):
        witnessed.write(key)
sys.exit(7)
"""


def launch_witness(rig: Rig, arguments: Sequence[str] = (), **options: Any) -> muxcore.Launch:
    witness = rig.sandbox.python_script("witness", _WITNESS)
    launch = muxcore.launch([str(witness), *arguments], backend=rig.name, **options)
    wait_until(lambda: starts(rig), "the command that was reported as started")
    return launch


def starts(rig: Rig) -> list[dict[str, Any]]:
    whole_lines = rig.sandbox.read("starts").split("\n")[:-1]
    return [json.loads(line) for line in whole_lines]


def look_up(launch_id: str) -> muxcore.Launch:
    found = muxcore.get(launch_id)
    assert isinstance(found, muxcore.Launch)
    return found


def ending(launch: muxcore.Launch) -> tuple[str, int | None]:
    status = launch.wait(timeout=PATIENCE)
    return status.state, status.exit_code


def retype(rig: Rig, pane: muxcore.Pane, script: str) -> None:
    """Type the launch's line at a POSIX shell, and wait until the shell is past it."""

    def shell_is_past_it() -> bool:
        rig.backend.send_keys(pane, f" {script}; : > ~/retyped\r")  # a runner may discard input
        return (rig.sandbox.home / "retyped").exists()

    wait_until(shell_is_past_it, "the pane's shell to run a typed line")


class LaunchChecks:
    @pytest.fixture(params=STARTUPS, ids=lambda startup: startup.name)
    def startup(self, request: pytest.FixtureRequest, sandbox: Sandbox) -> Startup:
        """Asked for before `rig`, so that a server started by `backend_name` has this shell."""
        startup: Startup = request.param
        require(*startup.also_needs)
        sandbox.use_shell(startup.shell)
        for name, source in PROGRAMS.items():
            sandbox.python_script(name, source)
        return startup

    @rule("Launches")
    def test_launch_through_startup(self, startup: Startup, rig: Rig) -> None:
        """The command must start once (L1), in the fully started shell (L4).

        No other pane may get keys, nor, if the backend reports the idle shell, any program (L3).
        """
        rig.use_startup(f"{startup.lines}\nexport KIT_STARTED=1")
        neighbour = rig.recorder()
        gated = rig.sees_commands_in(neighbour.pane)
        if startup.gated_only and not gated:
            pytest.skip(f"promised only with current_command, which {rig.name} does not answer")
        launch = launch_witness(rig, cwd=str(rig.sandbox.home))
        rig.backend.send_keys(launch.pane_handle(), "!")
        assert ending(launch) == ("exited", 7)
        found = [(start["cwd"], start["env"].get("KIT_STARTED")) for start in starts(rig)]
        assert found == [(str(rig.sandbox.home), "1")]
        assert neighbour.take() == "", "another pane got keys"
        if gated:
            assert rig.sandbox.read("harm") == "", "the start-up got keys"
            assert rig.sandbox.read("witnessed") == "", "the command got keys"

    @rule("Launches")
    def test_launch_is_once(self, rig: Rig) -> None:
        """The pane must keep its shell after the command, and the line must not run twice (L1)."""
        launch = launch_witness(rig)
        rig.backend.send_keys(launch.pane_handle(), "!")
        assert ending(launch) == ("exited", 7)
        retype(rig, launch.pane_handle(), launch.status().script)
        assert len(starts(rig)) == 1

    @rule("Launches")
    def test_launch_that_timed_out_never_starts(self, rig: Rig) -> None:
        """A failed launch must keep its pane, and must not start when its shell wakes (L2)."""
        rig.use_startup(HOLD)
        for timeout in (1.5, 6, 24, PATIENCE):  # longer only if the machine is too busy to split
            with pytest.raises(muxcore.LaunchFailed) as failure:
                launch_witness(rig, timeout=timeout)
            if failure.value.pane:
                break
        launch = look_up(failure.value.status.id)
        rig.sandbox.write("go", "")
        retype(rig, launch.pane_handle(), failure.value.script)
        assert (launch.status().state, starts(rig)) == ("failed", [])

    @rule("Launches")
    def test_launch_fails_with_its_shell(self, rig: Rig) -> None:
        """A shell that exits in its start-up file must fail the launch (L2)."""
        rig.use_startup("exit 3")
        with pytest.raises(muxcore.LaunchFailed) as failure:
            launch_witness(rig)
        assert (failure.value.status.state, starts(rig)) == ("failed", [])

    @rule("Launches")
    def test_launch_is_faithful(self, rig: Rig) -> None:
        """The command must get its arguments, directory and environment byte for byte (L4)."""
        arguments = ["a\\\\b", "it's", "$(x)", "!", "a;", "-x", "", "a\nb", os.fsdecode(b"\xff")]
        cwd = rig.sandbox.home / "it's #{a} é"
        cwd.mkdir()
        launch_witness(rig, arguments, cwd=str(cwd), env={"KIT_VALUE": "$HOME 'é'\n"})
        [start] = starts(rig)
        assert start["argv"] == arguments
        assert (start["cwd"], start["env"]["KIT_VALUE"]) == (str(cwd), "$HOME 'é'\n")

    @rule("Launches")
    def test_launch_has_job_control(self, rig: Rig) -> None:
        """The pane must be a controlling terminal, on which Ctrl-Z, `fg` and Ctrl-C work (L4)."""
        launch = launch_witness(rig)
        pane, command = launch.pane_handle(), kernel.describe(starts(rig)[0]["pid"])
        assert command, "the command has ended"

        def is_stopped(pid: int) -> bool:
            process = kernel.describe(pid)
            assert process, "the command has ended"
            return process.state == "T"

        rig.backend.send_keys(pane, "\x1a")
        wait_until(lambda: is_stopped(command.pid), "Ctrl-Z to suspend the command")
        # Until it stops too, the runner may discard what is typed as an unread message.
        wait_until(lambda: is_stopped(command.parent), "the runner to give way to the shell")
        assert launch.status().state == "running"
        rig.backend.send_keys(pane, "fg\r")
        wait_until(lambda: not is_stopped(command.pid), "fg to resume the command")
        rig.backend.send_keys(pane, "\x03")
        assert ending(launch) == ("exited", 130)

    @rule("Launches")
    def test_message_reaches_the_command_alone(self, rig: Rig) -> None:
        """A message must arrive once, and what is left unread must not reach the shell (R6).

        `send_keys` must have handed all of its text over by the time it returns.
        """
        launch = launch_witness(rig)
        # Forced, because the witness shows nothing, and `send` would wait for its text to appear.
        assert launch.send("-x $HOME 'é';", force=True, timeout=PATIENCE).state == "delivered"
        launch.send("!touch ~/leaked;", force=True, timeout=PATIENCE)
        assert ending(launch) == ("exited", 7)
        retype(rig, launch.pane_handle(), launch.status().script)
        assert rig.sandbox.read("witnessed").splitlines() == ["-x $HOME 'é';"]
        assert not (rig.sandbox.home / "leaked").exists(), "the shell ran a message"

    @rule("Typing")
    def test_keys_reach_the_command(self, rig: Rig) -> None:
        """The bytes that `muxcore keys` makes of each name must reach the command unchanged."""
        launch = launch_witness(rig)
        launch.keys("Up", "Escape", "Tab", "C-a", "y", "!")
        assert ending(launch) == ("exited", 7)
        assert rig.sandbox.read("witnessed") == "\x1b[A\x1b\t\x01y"

    @rule("Logs")
    def test_log_outlives_the_pane(self, rig: Rig) -> None:
        """A launch's log must hold all of its output, far past the scrollback, and no more (O1)."""
        offering(rig, RecordsOutput)
        launch = muxcore.launch(["seq", "20000"], backend=rig.name)
        assert ending(launch) == ("exited", 0)
        launch.close()
        text, is_complete = launch.logs()
        is_exact = text.split() == [str(number) for number in range(1, 20001)]  # too long to show
        assert is_exact and is_complete, "the log is not the command's whole output"

    @rule("Logs")
    def test_a_reported_status_reaches_plugins(self, rig: Rig) -> None:
        """The log must have OSC 7501 while the command runs, though the screen does not show it."""
        if not isinstance(offering(rig, RecordsOutput), ReadsScreen):
            pytest.skip(f"{rig.name} shows no screen, so agents have no activity there")
        reports = {"working": r"\a", "idle": r"\033\\"}  # with each way to end the sequence
        rules = [f"{{ activity = '{state}', status = '{state}' }}" for state in reports]
        manifest = f"programs = ['reporter']\nrule = [{', '.join(rules)}]"
        rig.sandbox.write(".config/muxcore/agents/reporter.toml", manifest)
        os.environ["XDG_CONFIG_HOME"] = str(rig.sandbox.home / ".config")
        lines = [rf"printf '\033]7501;state={s}{end}'; read line" for s, end in reports.items()]
        program = rig.sandbox.script("reporter", "\n".join(lines))
        launch = muxcore.launch([str(program)], backend=rig.name)
        wait_until(lambda: launch.status().activity == "working", "the first report to count")
        rig.backend.send_keys(launch.pane_handle(), "\r")
        wait_until(lambda: launch.status().activity == "idle", "the second report to count")

    @rule("Launches")
    @pytest.mark.parametrize("ending_by", ["close", "crash"])
    def test_launch_is_lost_with_its_pane(self, rig: Rig, ending_by: str) -> None:
        """`close` must hang up the terminal. That, or a crash, must settle the launch (L5)."""
        launch = launch_witness(rig)
        if ending_by == "crash":
            rig.sandbox.end_processes()
        else:
            rig.backend.close(launch.pane_handle())
        assert ending(look_up(launch.id))[0] == "lost"

    @rule("Launches")
    def test_launch_outlives_its_launcher(self, rig: Rig) -> None:
        """Another process must be able to abort a launch, and then close its pane (L5)."""
        witness = str(rig.sandbox.python_script("witness", _WITNESS))
        launch = look_up(
            rig.elsewhere(f"print(muxcore.launch([{witness!r}], backend={rig.name!r}).id)")
        )
        command = ProcessId.of(wait_until(lambda: starts(rig), "the command")[0]["pid"])
        pane = launch.pane_handle()
        assert launch.status().state == "running"
        launch.abort()
        assert ending(launch)[0] == "aborted"
        assert not command.find()
        assert rig.backend.exists(pane), "an abort leaves the pane open"
        launch.close()
        assert not rig.backend.exists(pane)
