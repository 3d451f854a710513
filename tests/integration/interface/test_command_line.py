"""Exit statuses, JSON and what is printed. These run on pty where tmux is absent."""

import os
import re
import signal
import subprocess

import pexpect
import pytest
from support.harness import cli, cli_json, files_under, until_released

import muxcore
from muxcore.cli.parser import VERBS
from muxcore.testing import require, wait_until

pytestmark = pytest.mark.usefixtures("sandbox")
LAUNCH_FIELDS = {"id", "name", "state", "backend", "pane", "script", "cwd", "sends", "pid"}
LAUNCH_FIELDS |= {"exit_code", "error", "created_at", "started_at", "ended_at"}


@pytest.mark.smoke
def test_help_lists_every_verb_once_under_its_task():
    shown = cli("--help").stdout
    assert sorted(re.findall(r"^    (\w+) +\w", shown, re.MULTILINE)) == sorted(VERBS)
    assert "\n  talk\n    send " in shown


@pytest.mark.parametrize("verb", VERBS)
def test_help_has_an_example(verb):
    done = cli(verb, "--help")
    assert done.returncode == 0
    assert f"examples:\n  muxcore {verb}" in done.stdout


def test_version():
    assert cli("--version").stdout == f"muxcore {muxcore.__version__}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["launch"], "no command"),
        (["launch", "--"], "no command"),
        (["launch", "--backend", "nope", "--", "true"], "unknown backend 'nope'"),
        (["launch", "--cwd", "/no/such", "--", "true"], "/no/such does not exist"),
        (["launch", "--env", "secret", "--", "true"], "--env needs"),
        (["launch", "--env", "=x", "--", "true"], "NAME=VALUE"),
        (["launch", "--name", "a\x1b[2J", "--", "true"], "bad name"),
        (["launch", "--wiat", "--", "true"], "--wiat"),
        *((["launch", f"--timeout={t}", "--", "true"], "bad timeout") for t in ("5x", "-1", "nan")),
        (["launch", "--timeout", "9" * 400, "--", "true"], "bad timeout"),
        (["launch", "--ready-delay", "soon", "--", "true"], "bad ready delay"),
        (["prune", "--older-than", "old"], "bad age"),
        (["wait"], "REF"),
        *(([verb, "nope"], "'nope'") for verb in ("status", "wait", "abort", "close", "drain")),
        (["status", os.fsdecode(b"\xff:\xfe")], "no launch, run or job"),
    ],
)
def test_bad_input_gets_one_message_and_starts_nothing(words, cause):
    done = cli(*words)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    status, document = cli_json(*words)
    assert status == 2
    assert cause in document["error"]
    assert muxcore.index().launches == ()


def test_launch_prints_the_id_alone_and_status_has_every_field(sandbox):
    done = cli("launch", "--name", "job", "--env", "KEY=hunter2", "--", *until_released(sandbox))
    status, launch = cli_json("status", "job")
    assert (status, done.stdout, launch["state"]) == (0, f"{launch['id']}\n", "running")
    assert launch.keys() >= LAUNCH_FIELDS
    assert cli_json("status") == (0, {"launches": [launch], "runs": [], "action": None})
    for verb in ("status", "capture"):
        assert "hunter2" not in cli(verb, "job").stdout
    stored = files_under(sandbox.state_dir).values()
    assert not any(b"hunter2" in content for content in stored)


def test_a_failed_launch_gives_cause_pane_script_and_screen():
    status, launch = cli_json("launch", "--", "no-such-program")
    assert (status, launch["state"]) == (1, "failed")
    assert "no-such-program" in launch["error"]
    assert cli("wait", launch["id"]).returncode == 125
    assert re.search(r"pane: .*script: .*screen", cli("launch", "no-such").stderr, re.DOTALL)


@pytest.mark.smoke
@pytest.mark.parametrize(("script", "status"), [("exit 0", 0), ("exit 7", 7), ("kill -9 $$", 137)])
def test_launch_wait_gives_the_status_and_the_output_alone(script, status):
    done = cli("launch", "--wait", "--", "sh", "-c", f"echo one; echo two; {script}")
    assert (done.returncode, done.stdout) == (status, "one\ntwo\n")


def test_flags_after_the_separator_belong_to_the_command():
    done = cli("launch", "--wait", "--", "printf", "%s,", "--json", "--", "--help")
    assert done.stdout == "--json,--,--help,\n"


def test_wait_any_timeout_and_first_failure(sandbox):
    cli("launch", "--name", "slow", "--", *until_released(sandbox, status=3))
    cli("launch", "--name", "quick", "--", "sh", "-c", "exit 5")
    status, first = cli_json("wait", "--any", "slow", "quick")
    assert (status, [launch["name"] for launch in first["launches"]]) == (5, ["quick"])
    status, both = cli_json("wait", "--timeout", "50ms", "slow", "quick")
    assert (status, [launch["state"] for launch in both["launches"]]) == (
        124,
        ["running", "exited"],
    )
    sandbox.write("go", "")
    assert cli("wait", "slow", "quick").returncode == 3


def test_a_name_is_refused_while_live_and_then_means_the_newest(sandbox):
    first = cli("launch", "--name", "n", "--", *until_released(sandbox)).stdout.strip()
    refused = cli("launch", "--name", "n", "--", "true")
    assert (refused.returncode, first in refused.stderr) == (3, True)
    assert cli("close", "n").returncode == 3
    assert cli("abort", "n").stdout == f"{first} (n) aborted\n"
    second = cli("launch", "--name", "n", "--", "true").stdout.strip()
    assert muxcore.get("n").id == second


def test_close_keeps_the_screen_and_prune_forgets_only_what_is_gone(sandbox):
    cli("launch", "--name", "closed", "--wait", "--close", "--", "echo", "kept")
    cli("launch", "--name", "open", "--wait", "--close", "--", "false")
    assert "kept" in cli("capture", "closed").stdout
    closed = muxcore.get("closed").id
    assert cli_json("prune", "--older-than", "1h") == (0, {"pruned": [], "kept": []})
    kept = [{"ref": muxcore.get("open").id, "reason": "pane_open"}]
    assert cli_json("prune") == (0, {"pruned": [closed], "kept": kept})
    assert os.listdir(sandbox.state_dir / "launches") == [muxcore.get("open").id]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_revokes_a_pending_launch_and_progress_says_why(sandbox, number):
    sandbox.use_shell("bash", "read -rsp 'Enter passphrase: '")
    launcher = subprocess.Popen(
        ["muxcore", "launch", "--name", "n", "--", "true"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert "waiting on: Enter passphrase:\n" in iter(launcher.stderr.readline, "")
    launcher.send_signal(number)
    assert "cancelled" in launcher.communicate()[1]
    assert (launcher.returncode, muxcore.get("n").state) == (1, "failed")


def test_a_terminal_gets_live_progress_and_colour_unless_declined(sandbox):
    launcher = pexpect.spawn("muxcore", ["launch", "--wait", "--", *until_released(sandbox)])
    launcher.expect(r"\d:\d\d running", timeout=60)
    assert b"\x1b[32mrunning" in pexpect.run("muxcore status")
    assert b"\x1b" not in pexpect.run("env NO_COLOR=1 muxcore status")
    assert "\x1b" not in cli("status").stdout


def test_status_shows_control_characters_as_text():
    launch = muxcore.launch(["true", "\x1b]0;title\x07", "two\nlines"])
    assert "\x1b" not in cli("status", launch.id).stdout
    assert cli("status").stdout.count("\n") == 2


def test_a_closed_pipe_is_quiet():
    muxcore.launch(["true"])
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(["muxcore", "status"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("typed", "completed"),
    [("stat", "status"), ("wait bui", "builder"), ("launch --backend pt", "pty")],
)
def test_completion(typed, completed):
    require("fish")
    muxcore.launch(["true"], name="builder")
    script = f"muxcore completion fish | source; complete -C 'muxcore {typed}'"
    offered = subprocess.run(["fish", "-c", script], capture_output=True, text=True).stdout
    assert offered.split()[0] == completed


def test_a_pane_sees_its_launchers_journal_whoever_started_the_server(sandbox):
    muxcore.launch(["true"])
    os.environ["MUXCORE_STATE_DIR"] = str(sandbox.home / "other")
    assert cli("launch", "--name", "me", "--wait", "--", "muxcore", "status", "me").returncode == 0


def test_a_server_that_muxcore_starts_gets_no_locale_from_python():
    script = 'echo "${LC_CTYPE-unset}"'
    done = cli("launch", "--wait", "--", "sh", "-c", script, env={**os.environ, "LANG": "C"})
    assert done.stdout == "unset\n"


def test_attach_shows_the_pane(sandbox):
    require("tmux")
    launch = muxcore.launch(["sh", "-c", "echo shown-$((6 * 7)); cat > ~/typed"], backend="tmux")
    assert cli("attach", launch.id, stdin=subprocess.DEVNULL).returncode == 2
    viewer = pexpect.spawn("muxcore", ["attach", launch.id], timeout=60)
    viewer.expect("shown-42")
    viewer.sendline("hello")
    wait_until(lambda: sandbox.read("typed") == "hello\n", "the keys to arrive")


@pytest.mark.parametrize("streams", [">/dev/full", "<&- >&- 2>&-"])
def test_output_that_cannot_be_written_changes_no_status(sandbox, streams):
    if "full" in streams and not os.path.exists("/dev/full"):
        pytest.skip("there is no /dev/full")
    for flags, status in (("", 0), ("--wait", 7)):
        line = f"muxcore launch {flags} -- sh -c 'echo out; exit 7' {streams}"
        assert subprocess.run(["sh", "-c", line], capture_output=True).returncode == status
