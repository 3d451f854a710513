"""Launching through the start-up files that people have."""

import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
from support.harness import HOLD

import muxcore
from muxcore.testing import require, wait_until

SHELLS = ("bash", "dash", "elvish", "fish", "ksh", "nu", "pwsh", "tcsh", "zsh")
MARK_READY = {
    "elvish": "set-env READY yes",
    "fish": "set -gx READY yes",
    "nu": "$env.READY = 'yes'",
    "pwsh": "$env:READY = 'yes'",
    "tcsh": "setenv READY yes",
}
NAP = "zmodload zsh/zselect; zselect -t 40"  # zsh waits, and has no child to show for it
KEYS = "abcdefghiklnopqrstuvwxyz"  # with Ctrl; J and M are Enter
BOUND_IN_ZSH = (
    "harm() { print -r -- ${(q)KEYS} >> ~/harm }; zle -N harm\n"
    f"for key in {' '.join(KEYS)}; do bindkey \"^$key\" harm; done; bindkey ' ' harm"
)
ONCE = "[[ -n $seen ]] && return; seen=1"


class Startup(NamedTuple):
    shell: str
    lines: str = ""
    tmux: str = ""
    needs: tuple[str, ...] = ()


READY_IN_THE_END = {
    **{shell: Startup(shell) for shell in SHELLS},
    "slow": Startup("bash", "sleep 0.6"),
    "slow-and-discards": Startup("zsh", "sleep 0.6; flush"),
    "slow-past-two-timed-resends": Startup("zsh", "sleep 6.6; flush"),
    "slow-ksh": Startup("ksh", "sleep 0.4; flush"),
    "slow-fish": Startup("fish", "sleep 0.4; flush"),
    "slow-tcsh": Startup("tcsh", "sleep 0.4; flush"),
    "slow-elvish": Startup("elvish", "sleep 0.4; flush"),
    "slow-pwsh": Startup("pwsh", "Start-Sleep 0.4; flush"),
    "slow-nushell": Startup("nu", "sleep 400ms; flush"),
    "greeting": Startup("bash", "echo 'Disk use: 97%'; sleep 0.4; flush"),
    "waits-in-a-builtin": Startup("zsh", f"{NAP}; flush"),
    "computes": Startup("bash", "for ((i = 0; i < 100000; i++)); do :; done; flush"),
    "instant-prompt": Startup("zsh", f"echo -n '% '; stty -icanon; {NAP}; flush; stty icanon"),
    "discards-at-the-prompt": Startup(
        "zsh", f"zle-line-init() {{ {ONCE}; {NAP}; flush }}; zle -N zle-line-init"
    ),
    "update-question-can-be-turned-off": Startup(
        "zsh", "[[ $DISABLE_AUTO_UPDATE = true ]] || read -k '?Upgrade? ' >> ~/harm"
    ),
    "asks-the-terminal": Startup("bash", r"sleep 0.2; echo -ne '\e[c'; read -rsd c"),
    "execs-fish": Startup("bash", "sleep 0.2; flush; READY=yes exec fish", needs=("fish",)),
    "runs-fish-without-exec": Startup("bash", "READY=yes fish", needs=("fish",)),
    "runs-zsh-without-exec": Startup("bash", "READY=yes zsh -f", needs=("zsh",)),
    "goes-elsewhere": Startup("bash", "cd /usr"),
    "zsh-in-vi-command-mode": Startup(
        "zsh", "bindkey -v; zle-line-init() { zle -K vicmd }; zle -N zle-line-init"
    ),
    "bash-vi": Startup("bash", "set -o vi"),
    "ksh-vi": Startup("ksh", "set -o vi"),
    "fish-vi": Startup("fish", "fish_vi_key_bindings"),
    "tcsh-vi": Startup("tcsh", "bindkey -v"),
    "strict-zsh": Startup("zsh", "setopt correct_all no_clobber no_unset; alias {,ba}sh=false"),
    "strict-bash": Startup("bash", "set -euC; alias {python,python3,env}=false"),
    "no-job-control": Startup("bash", "PROMPT_COMMAND='set +m'"),
    "starts-a-daemon": Startup("bash", "(sleep 300 >/dev/null 2>&1 <&- &)"),
    "leaves-a-job": Startup("bash", "sleep 300 &"),
    "text-at-the-prompt": Startup("zsh", "print -z 'echo ran >> ~/harm;'"),
    "text-at-an-odd-prompt": Startup("zsh", "PROMPT='➜  %1~ '; print -z 'echo ran >> ~/harm;'"),
    "text-like-a-prompt": Startup("zsh", "print -z 'echo ran >> ~/harm; echo >'"),
    "text-at-every-prompt": Startup("zsh", "precmd() { print -z 'echo ran >> ~/harm;' }"),
    "text-and-no-interrupts": Startup("zsh", "trap '' INT; print -z 'echo ran >> ~/harm;'"),
    "text-in-vi-command-mode": Startup(
        "zsh",
        "bindkey -v; zle-line-init() { zle -K vicmd }; zle -N zle-line-init\n"
        "print -z 'echo ran >> ~/harm;'",
    ),
    "odd-prompt-in-strict-bash": Startup("bash", "set -e; PS1='here '"),
    "odd-prompt-in-fish": Startup("fish", "function fish_prompt; echo 'here '; end"),
    "under-rlwrap": Startup("dash", "", "set -g default-command 'rlwrap dash -i'", ("rlwrap",)),
    "every-key-bound-in-zsh": Startup("zsh", BOUND_IN_ZSH),
    "every-key-bound-and-text": Startup("zsh", f"{BOUND_IN_ZSH}; print -z 'echo ran >> ~/harm;'"),
    "every-key-bound-at-an-odd-prompt": Startup("zsh", f"{BOUND_IN_ZSH}; PROMPT='➜  %1~ '"),
    "every-key-bound-in-bash": Startup(
        "bash",
        "bind 'set bind-tty-special-chars off'\n"
        + "\n".join(rf"""bind -x '"\C-{key}": echo {key} >> ~/harm'""" for key in KEYS),
    ),
    "every-key-bound-in-fish": Startup(
        "fish", "\n".join(rf"bind \c{key} 'echo {key} >> ~/harm'" for key in KEYS)
    ),
    "bash-without-an-editor": Startup("bash", "set +o emacs; sleep 0.4; flush"),
    "zsh-without-an-editor": Startup("zsh", "unsetopt zle; sleep 0.4; flush"),
    "no-bracketed-paste": Startup("bash", "bind 'set enable-bracketed-paste off'"),
    "recorded-by-script": Startup(
        "bash",
        '[ "$INNER" ] || INNER=1 exec script -q /dev/null; sleep 0.4; flush',
        needs=("script",),
    ),
    "two-line-prompt": Startup("zsh", "PROMPT=$'%~\\n→ '; RPROMPT=%T"),
    "two-line-prompt-without-an-editor": Startup("dash", "PS1='here\n$ '"),
    "empty-prompt": Startup("bash", "PS1="),
    "slow-prompt-command": Startup("bash", "PROMPT_COMMAND='sleep 0.3; flush'"),
    "slow-prompt-expansion": Startup("bash", "PS1='$(sleep 0.3; flush)$ '"),
    "slow-fish-prompt": Startup("fish", "function fish_prompt; sleep 0.3; flush; echo '> '; end"),
    "slow-preexec": Startup("zsh", f"preexec() {{ {NAP} }}"),
    "prompt-helper-on-its-own-terminal": Startup("zsh", "zmodload zsh/zpty; zpty helper zsh -f"),
    "not-a-login-shell": Startup("bash", "sleep 0.2; flush", "set -g default-command bash"),
    "under-a-wrapper": Startup("bash", "sleep 0.2; flush", "set -g default-command 'bash; true'"),
    "synchronized-panes": Startup("bash", tmux="set -wg synchronize-panes on"),
    "opens-in-copy-mode": Startup("bash", tmux="set-hook -g after-split-window copy-mode"),
    "counts-from-one": Startup("bash", tmux="set -g base-index 1; set -wg pane-base-index 1"),
}
# Each notes in ~/harm that it was answered.
NEVER_READY = {
    "passphrase": Startup("bash", "read -sp 'Unlock key: '; echo answered > ~/harm"),
    "passphrase-like-a-prompt": Startup("zsh", "read -s '?Unlock #'; echo answered > ~/harm"),
    "question": Startup("bash", "read -p 'Unlock what? '; echo answered > ~/harm"),
    "question-in-dash": Startup("dash", "printf 'Unlock? '; read a; echo answered > ~/harm"),
    "question-in-tcsh": Startup("tcsh", "echo -n 'Unlock? '; set a = $<; echo a > ~/harm"),
    "question-from-a-script": Startup("zsh", "sh -c 'printf Unlock:; read a; echo a > ~/harm'"),
    "menu": Startup("bash", "PS3='Unlock: '; select a in b c; do echo a > ~/harm; done"),
    "one-key-in-zsh": Startup("zsh", "read -q '?Unlock? '; echo answered > ~/harm"),
    "one-key-in-bash": Startup("bash", "read -n1 -p 'Unlock? '; echo answered > ~/harm"),
    "question-in-elvish": Startup("elvish", "print 'Unlock? '; read-line > ~/harm"),
    "question-from-pwshs-child": Startup("pwsh", "sh -c 'printf Unlock:; read a; echo a > ~/harm'"),
    "becomes-another-program": Startup("bash", "echo 'Unlock $'; exec cat > ~/harm"),
    "full-screen-program": Startup("bash", "echo Unlock; bystander"),
}


def set_up(harness, startup):
    require(*startup.needs)
    ready = MARK_READY.get(startup.shell, "export READY=yes")
    harness.sandbox.use_shell(startup.shell, f"{startup.lines}\n{ready}")
    harness.sandbox.write(".tmux.conf", startup.tmux + "\n")
    harness.enter_tmux()


def assert_started_well(harness, launch):
    harness.finish(launch)
    seen = [(start["cwd"], start["env"].get("READY")) for start in harness.starts()]
    assert seen == [(str(harness.home), "yes")]
    harness.assert_quiet()


def launch_in_thread(harness, pool, reports, cancel=None):
    return pool.submit(harness.launch, progress=reports.append, cancel=cancel)


@pytest.mark.parametrize("name", READY_IN_THE_END)
def test_starts_once_in_the_ready_shell(harness, name):
    set_up(harness, READY_IN_THE_END[name])
    assert_started_well(harness, harness.launch())


def test_login_files_are_read_first(harness):
    harness.sandbox.use_shell("zsh")
    harness.sandbox.write(".zlogin", "sleep 0.3; flush; export READY=yes\n")
    assert_started_well(harness, harness.launch())


def test_direnv_has_loaded(harness):
    require("direnv")
    harness.sandbox.use_shell("zsh", 'eval "$(direnv hook zsh)"')
    harness.sandbox.write(".envrc", "sleep 0.4; flush; export READY=yes\n")
    subprocess.run(["direnv", "allow", harness.home], check=True)
    assert_started_well(harness, harness.launch())


def test_users_shell_may_have_any_name(harness):
    harness.sandbox.use_shell("bash", "export READY=yes")
    (harness.home / "bin/seashell").symlink_to(shutil.which("bash"))
    os.environ["SHELL"] = str(harness.home / "bin/seashell")
    assert_started_well(harness, harness.launch())


@pytest.mark.parametrize("name", NEVER_READY)
def test_types_nothing_and_says_what_it_waits_on(harness, name):
    set_up(harness, NEVER_READY[name])
    reports, cancel = [], threading.Event()
    with ThreadPoolExecutor() as pool:
        attempt = launch_in_thread(harness, pool, reports, cancel)
        try:
            wait_until(lambda: attempt.done() or "Unlock" in "".join(reports), "a report")
        finally:
            cancel.set()
    failure = attempt.exception()
    assert isinstance(failure, muxcore.LaunchFailed)
    assert (failure.status.sends, harness.starts()) == (0, [])
    assert "Unlock" in failure.screen
    harness.assert_quiet()


def test_goes_on_once_a_person_has_answered(harness):
    set_up(harness, Startup("bash", "read -sp 'Unlock key: ' key; echo $key > ~/key"))
    reports = []
    with ThreadPoolExecutor() as pool:
        attempt = launch_in_thread(harness, pool, reports)
        wait_until(lambda: "waiting on: Unlock key:" in reports, "a report")
        harness.tmux("send-keys", "-t%1", "sesame", "Enter")
    assert_started_well(harness, attempt.result())
    assert harness.sandbox.read("key") == "sesame\n"


@pytest.mark.parametrize("gate", [True, False])
def test_shell_that_exits_fails_with_its_last_words(harness, gate):
    set_up(harness, Startup("bash", f"echo 'bad profile'; {HOLD}; exit 1"))
    with ThreadPoolExecutor() as pool:
        attempt = pool.submit(harness.launch, gate=gate, ready_delay=2)
        wait_until(lambda: any(status.pane for status in muxcore.index().launches), "the pane")
        harness.sandbox.write("go", "")
    failure = attempt.exception()
    assert isinstance(failure, muxcore.LaunchFailed)
    assert "start-up files" in failure.status.error
    assert "bad profile" in failure.screen or failure.status.sends


@pytest.mark.parametrize("gate", [True, False])
def test_shell_that_wakes_after_the_timeout_starts_nothing(harness, gate):
    set_up(harness, Startup("bash", HOLD))
    with pytest.raises(muxcore.LaunchFailed, match="--timeout") as failure:
        harness.launch(timeout=2, gate=gate, ready_delay=0)
    assert failure.value.status.sends == (0 if gate else 1)
    launch = muxcore.get(failure.value.status.id)
    harness.sandbox.write("go", "")
    harness.retype(launch)
    assert (launch.state, harness.starts()) == ("failed", [])
