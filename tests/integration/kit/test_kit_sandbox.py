"""The sandbox and the small helpers that every other test stands on."""

import os
import subprocess

import pytest

from muxcore.testing import Sandbox, require, wait_until


def test_hides_the_callers_multiplexer_and_restores_it(monkeypatch):
    for name in ("TMUX", "ZELLIJ_SESSION_NAME", "STY", "MUXCORE_BACKEND", "MUXCORE_TEST_KEPT"):
        monkeypatch.setenv(name, "outer")
    before = dict(os.environ)
    with Sandbox() as box:
        assert [name for name in os.environ if os.environ[name] == "outer"] == ["MUXCORE_TEST_KEPT"]
        assert os.environ["HOME"] == str(box.home)
    assert os.environ == before
    assert not box.home.exists()


def test_ends_its_own_processes_and_no_others(sandbox):
    bystander = subprocess.Popen(["sleep", "600"])
    with Sandbox() as box:
        daemon = box.python_script(
            "daemon", "import os\nif not os.fork(): os.setsid(); os.execlp('sleep', 'sleep', '600')"
        )
        subprocess.run([daemon], check=True)
        unmarked = subprocess.Popen(["sleep", "600"], env={})
        wait_until(lambda: len(box.processes()) == 2, "the daemon and the child")
    assert unmarked.wait() == -9
    assert [process.pid for process in sandbox.processes()] == [bystander.pid]


@pytest.mark.parametrize("flags", [["-i"], ["-l", "-i"]], ids=["plain", "login"])
@pytest.mark.parametrize("shell", ["bash", "zsh", "dash", "fish"])
def test_the_start_up_file_runs_with_the_sandboxs_path(sandbox, shell, flags):
    sandbox.script("greet", "echo hello >> ~/greeted")
    sandbox.use_shell(shell, "greet")
    argv = [shell, *flags, "-c", "true"]
    subprocess.run(argv, stdin=subprocess.DEVNULL, start_new_session=True, check=True)
    assert sandbox.read("greeted") == "hello\n"


def test_wait_until_gives_the_value_or_says_what_it_waited_for():
    assert wait_until(iter([None, 0, "here"]).__next__, "a value") == "here"
    with pytest.raises(AssertionError, match="a miracle"):
        wait_until(lambda: False, "a miracle", timeout=0.01)


@pytest.mark.parametrize(("strict", "outcome"), [("", pytest.skip), ("1", pytest.fail)])
def test_require_names_the_absent_program(monkeypatch, strict, outcome):
    monkeypatch.setenv("MUXCORE_TEST_STRICT", strict)
    with pytest.raises(outcome.Exception, match="not on PATH: no-such-program"):
        require("sh", "no-such-program")
