"""A user's command becomes one that resumes, or is refused."""

import os
import shlex

import pytest

from muxcore.agent_protocol import Resuming
from muxcore.model.resuming import CannotResume, Facts, rebuilt

RESUMING = Resuming(
    ["--resume", "ID"],
    dropped=["-r", "--resume", "-c", "--session", "--prompt"],
    switches=["-c", "-y", "-v", "--yolo"],
    lists=["--dirs"],
    one_shot=["-p", "exec"],
)
SCRIPTS = {
    "./all": 'export A=1  # it\'s for bot\nexec bot --model m "$@"',
    "./profile": 'export PROFILE="$1"; shift; exec bot "$@"',
    "./deaf": "exec bot --model m",
    "./prompts": 'exec bot "$@" "$(cat task.md)"',
    "./chooses": 'exec bot -c "$@"',
    "./hidden": 'exec "$BOT" "$@" "$TASK"',
}


def resumed(command, **facts):
    known = Facts(RESUMING, RESUMING.words, lambda w: os.path.basename(w) == "bot", SCRIPTS.get)
    return rebuilt(shlex.split(command), known._replace(first_prompt="Fix it", **facts))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("bot", "bot --resume ID"),
        ("bot --model m 'Fix it' --yolo", "bot --resume ID --model m --yolo"),
        ("bot --yolo word", "bot --resume ID --yolo"),
        ("bot -yv word", "bot --resume ID -yv"),
        ("bot --new-switch 'Fix it'", "bot --resume ID --new-switch"),
        ("bot --new-option 'a value'", "bot --resume ID --new-option 'a value'"),
        ("bot --dirs a b -- --odd prompt", "bot --resume ID --dirs a b"),
        ("bot '- a list' --model=m", "bot --resume ID --model=m"),
        ("bot -c word -rOLD --session=OLD -r OLD --prompt 'Fix it'", "bot --resume ID"),
        ("bot --name bot", "bot --resume ID --name bot"),
        ("env A=1 B=/x/bot bot -r", "env A=1 B=/x/bot bot --resume ID"),
        ("npx -y bot 'Fix it'", "npx -y bot --resume ID"),
        ("sudo -u bot bot -c", "sudo -u bot bot --resume ID"),
        ("jail --bind /bot /bot -- /bot word", "jail --bind /bot /bot -- /bot --resume ID"),
        ("./all --yolo word", "./all --yolo --resume ID"),
        ("env A=1 ./all", "env A=1 ./all --resume ID"),
        ("./profile work -c 'Fix it'", "./profile work --resume ID"),
        ("unknown-program --model m", "unknown-program --model m --resume ID"),
        ("sh -c './all word'", "sh -c './all --resume ID'"),
        ("""sh -c 'exec bot "$@"' sh word -y""", """sh -c 'exec bot "$@"' sh -y --resume ID"""),
        (
            """bash -lc 'cd bot && A=$B bot -m "$M" "$(cat "a b")" 2>log; echo bot'""",
            """bash -lc 'cd bot && A=$B bot --resume ID -m "$M" 2>log; echo bot'""",
        ),
    ],
)
def test_the_wrapper_and_flags_stay_and_the_prompt_and_session_go(given, expected):
    assert resumed(given) == shlex.split(expected)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("bot -p word", "started with -p"),
        ("bot --model m exec word", "started with exec"),
        ("bot -yc", "joins several"),
        ("./deaf", "does not pass"),
        ("./prompts", "gives it a prompt"),
        ("./chooses", "chooses its conversation"),
        ("./profile 'Some task'", "may be a prompt"),
        ("sh -c 'cat task | bot'", "standard input"),
        ("sh -c 'bot < task'", "standard input"),
        ("sh -c 'bot $WORDS'", "may hold flags"),
        ("sh -c 'bot -c || bot'", "exactly once"),
        ("""sh -c 'T="x"; $BOT "$T"'""", "exactly once"),
        ("ask-with 'Fix it' bot", "cannot be told"),
    ],
)
def test_what_cannot_be_rebuilt_safely_is_refused(given, cause):
    with pytest.raises(CannotResume, match=cause):
        resumed(given)


def test_a_prompt_that_only_the_agents_process_shows_is_not_given_again():
    with pytest.raises(CannotResume, match="would give that again"):
        resumed("./hidden", was_argument=True)
