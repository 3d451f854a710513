"""M1 for programs that have no plugin: a message answers no dialog, and still reaches a prompt."""

import os
import sys

import pytest
from support.harness import stored

import muxcore
from muxcore.testing import require, wait_until

NO = "you must not! 1 of them is wrong"
ONE_KEY = (
    "import sys, tty; tty.setraw(0); print(sys.argv[1], end='', flush=True); sys.stdin.read(1)"
)
# For each, a script that ends once it has been answered, and what it shows until then.
DIALOGS = {
    "read": ("read -p 'Delete everything? [y/N] '", "[y/N]"),
    "read on the next row": ("echo 'Delete everything? (yes/no)'; read", "yes/no"),
    "read one key": ("read -n1 -p 'Overwrite it? '", "Overwrite"),
    "read one key, with no sign of it": ("read -n1 -p 'Format disk: '", "Format"),
    "readline": ("read -e -p 'Proceed ([y]/n)? '", "Proceed"),
    "rm": ("touch file; rm -i file", "remove"),
    "git": (
        "git init -q r; cd r; echo 1 > f; git add f; echo 2 > f; git add -p; :",
        "Stage this hunk",
    ),
    "select": ("select x in Keep Delete; do break; done", "#?"),
    "whiptail": ("whiptail --yesno 'Delete everything?' 10 40", "Yes"),
    "fzf": ("printf '%s\\n' keep delete | fzf", "2/2"),
    "less": ("seq 500 | less", "20"),
    "script": ("script -qc 'read -p \"Go on? [Y/n] \" x' /dev/null", "[Y/n]"),
    "hidden cursor": (f"{sys.executable} -c \"{ONE_KEY}\" $'\\e[?25lTrust it'", "Trust it"),
}


def shell(harness, script, shows=""):
    launch = harness.launch("bash", "-c", script)
    wait_until(lambda: shows in launch.capture().rpartition("starting]")[2], f"{shows!r} to show")
    return launch


def await_got(harness, text):
    wait_until(lambda: harness.sandbox.read("got") == text, f"{text!r} in ~/got")


@pytest.mark.parametrize("name", DIALOGS)
def test_a_message_answers_no_dialog(harness, name):
    if name in ("whiptail", "fzf", "less", "script", "git"):
        require(name)
    launch = shell(harness, *DIALOGS[name])
    done = harness.cli("send", launch.id, NO, "--timeout", "2s")
    assert done.returncode == 124, launch.capture()
    assert all(word in done.stderr for word in ("it shows", "keys", "--force")), done.stderr
    assert (launch.state, stored(launch)) == ("running", [])
    assert "must" not in launch.capture()


@pytest.mark.sample("tmux-read", "pty-read -e", "tmux-read -n1", "pty-read -rsn1")
@pytest.mark.parametrize("read", ["read", "read -e", "read -n1", "read -rsn1"])
def test_an_offered_answer_is_typed_and_answers_that_question_alone(each_harness, read):
    script = f"{read} -p 'Sure? [y/N] ' a; echo $a > got; read -p 'Delete? [Y/n] '"
    launch = shell(each_harness, script, "Sure?")
    assert launch.send("y").state == "delivered"
    await_got(each_harness, "y\n")
    with pytest.raises(muxcore.TimedOut, match="Delete"):
        launch.send(NO, timeout=1)


def test_force_answers_a_dialog(harness):
    launch = shell(harness, "read -p 'Delete? [y/N] ' a; echo $a > got", "Delete?")
    assert launch.send(NO, force=True).state == "delivered"
    await_got(harness, f"{NO}\n")


@pytest.mark.parametrize("waits", ["read <> asking", "read -t 60 <> asking"])
def test_nothing_is_typed_ahead_of_a_later_question(harness, waits):
    os.mkfifo(harness.home / "asking")
    launch = shell(harness, f"{waits}; read -p 'Delete? [y/N] ' a; echo $a > got")
    assert harness.cli("send", launch.id, NO, "--timeout", "7s").returncode in (1, 124)
    (harness.home / "asking").write_text("\n")
    assert launch.send("n").state == "delivered"
    await_got(harness, "n\n")


def test_a_later_line_answers_no_question_that_an_earlier_one_brought_up(harness):
    launch = shell(harness, "read -p 'File: '; read -p 'Delete? [y/N] ' a; echo $a > got", "File:")
    assert launch.send(f"notes\n{NO}", timeout=2).state == "unknown"
    assert launch.send("no").state == "delivered"
    await_got(harness, "no\n")


def test_enter_is_not_pressed_unless_the_text_appears(harness):
    keeps_keys = (
        "import os, tty; tty.setraw(0); os.write(1, b'\\x1b[?2004h> '); os.system('cat >got')"
    )
    launch = harness.launch(sys.executable, "-c", keeps_keys)
    done = harness.cli("send", launch.id, NO)
    assert (done.returncode, done.stdout.split()[1]) == (1, "unknown")
    assert harness.sandbox.read("got") == f"\x1b[200~{NO}\x1b[201~"


@pytest.mark.parametrize(
    "script",
    [
        "read -p 'What shall I delete? ' a",
        "read -e -p 'Name: ' a",
        "read -t 60 a",
        f"a=$({sys.executable} -c 'import getpass; print(getpass.getpass())')",
    ],
)
def test_a_prompt_for_text_gets_it(each_harness, script):
    launch = shell(each_harness, f"{script}; echo $a > got")
    assert launch.send(NO).state == "delivered"
    await_got(each_harness, f"{NO}\n")


def test_a_password_is_typed_and_not_kept(harness):
    launch = shell(harness, "read -s -p 'Password: ' a; echo $a > got; cat", "Password")
    assert launch.send("open-sesame").state == "delivered"
    await_got(harness, "open-sesame\n")
    assert "open-sesame" not in "".join(harness.dump())
    kept = (path for path in harness.sandbox.state_dir.glob("launches/*/*") if path.is_file())
    assert not any(b"open-sesame" in path.read_bytes() for path in kept)


@pytest.mark.parametrize("program", ["bash", "zsh -f", "fish", "dash", "python", "node"])
def test_shells_and_repls_take_messages(harness, program):
    command = [sys.executable] if program == "python" else program.split()
    require(command[0])
    forms = {
        "python": "print('{}', file=open('got', 'a'), flush=True)",
        "node": "fs.appendFileSync('got', '{}' + '\\n')",
    }
    write = forms.get(program, "echo '{}' >> got").format
    launch = harness.launch(*command)
    texts = ["Delete it? [y/N]", "long " * 100 + "\U0001f469\u200d\U0001f4bb line", "one", "two"]
    for message in (write(texts[0]), write(texts[1]), "\n".join(map(write, texts[2:]))):
        assert launch.send(message).state == "delivered", launch.capture()
    await_got(harness, "\n".join(texts) + "\n")


def test_a_question_that_a_program_only_echoes_is_none(harness):
    launch = harness.launch("tee", "got")
    texts = ["Are you sure?", "Delete it? [y/N]", "1. Yes\n2. No", "done"]
    assert [launch.send(text, timeout=10).state for text in texts] == ["delivered"] * 4
    await_got(harness, "\n".join(texts) + "\n")


def test_keys_answer_only_the_question_that_was_expected(harness):
    script = "read -n1 -p 'Run make test? '; echo; read -n1 -p 'Remove precious? '; touch removed"
    launch = shell(harness, script, "make test")
    assert harness.cli("keys", launch.id, "y", "y", "--expect", "make test").returncode == 1
    assert harness.cli("keys", launch.id, "y", "--expect", "make test").returncode == 3
    assert launch.state == "running"
