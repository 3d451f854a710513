"""Shell start-ups that lose, delay or misread what is typed at them."""

from dataclasses import dataclass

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
