"""Random output goes to a real tmux pane, and `logs` must hold what that pane's history holds."""

import os
import random
import sys

import pytest

from muxcore.testing import wait_until

SEEDS = range(30 if os.environ.get("MUXCORE_TEST_FULL") else 3)
NARROW = (["a", "b", " "], ["e\u0301", "é", "y"])
WIDE = (["日", "本", "x"], ["e\u0301", "🙂", "y"])

# Prints each file that it is told to. The terminal's answer shows that tmux has drawn it.
PLAYER = """
import os, sys, termios, tty
tty.setraw(0)
open("ready", "w").close()
while (name := os.read(0, 1).decode()) != "q":
    with open(f"part-{name}", "rb") as part:
        sys.stdout.buffer.write(part.read() + b"\\x1b[5n")
    sys.stdout.flush()
    while os.read(0, 1) != b"n":
        pass
    open(f"done-{name}", "w").close()
"""


class Program:
    """Makes up output."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.count = 0
        self.is_tame = False  # with no wide characters and no scroll regions

    def text(self):
        self.count += 1
        letters = self.dice.choice(NARROW if self.is_tame else NARROW + WIDE)
        length = self.dice.choice([0, 3, 10, 25, 70])
        return f"<{self.count}>" + "".join(self.dice.choices(letters, k=length))

    def lines(self, count):
        return "".join(f"{self.text()}\r\n" for _ in range(count))

    def move(self):
        dice = self.dice
        number, other = dice.choice([1, 1, 2, 3, 7, 999]), dice.randint(1, 30)
        return dice.choice(
            [
                *(f"\x1b[{number}{final}" for final in "AAABCDEFGZd"),
                *("\r", "\n", "\b", "\t", "\t", "\x1bM", "\x1bD", "\x1bE", "\x1b7", "\x1b8"),
                f"\x1b[{dice.randint(1, 12)};{other}H",
            ]
        )

    def edit(self):
        dice = self.dice
        number = dice.randint(1, 4)
        return dice.choice(
            [
                *(f"\x1b[{how}K" for how in ("", "", "", 1, 2)),
                *(f"\x1b[{how}J" for how in ("", "", 1, 2)),
                *(f"\x1b[{number}{final}" for final in "XPSTLM"),
                "" if self.is_tame else f"\x1b[{number};{number + dice.randint(1, 8)}r",
                "\x1b[r",
                "-\x1b[3b",
                "\x1b[1;31m",
            ]
        )

    def part(self):
        kinds = [self.text, self.move, self.edit, lambda: self.lines(self.dice.randint(1, 6))]
        pieces = self.dice.choices(kinds, [4, 4, 2, 2], k=150)
        return "".join(piece() for piece in pieces) + "\x1b[r\x1b[999H\r\n" + self.lines(30)


def play(harness, parts, sizes):
    """The lines of tmux's history, and the log."""
    home = harness.sandbox.home
    harness.sandbox.write(".tmux.conf", "set -g history-limit 50000")
    launch = harness.launch(sys.executable, "-c", PLAYER)
    pane = launch.pane_handle()
    wait_until((home / "ready").exists, "the player")
    terminal = harness.tmux("display-message", "-p", "-t", pane.id, "#{pane_tty}")
    for number, (part, (rows, columns)) in enumerate(zip(parts, sizes, strict=True)):
        harness.tmux("resize-window", "-t", pane.id, f"-x{columns}", f"-y{rows}")
        wait_until(lambda: size_of(terminal) == (columns, rows), "the resize")  # noqa: B023
        (home / f"part-{number}").write_text(part, newline="")
        harness.backend.send_keys(pane, str(number))
        wait_until((home / f"done-{number}").exists, "tmux to draw the part")
        wait_until(lambda: launch.logs(raw=True).output.count("[5n") > number, "its log")  # noqa: B023
    history = harness.tmux("capture-pane", "-pJ", "-S-", "-t", pane.id)
    harness.backend.send_keys(pane, "q")
    launch.wait()
    text, complete = launch.logs()
    assert complete
    return history.partition("BEGIN")[2].split("\n"), text


def size_of(terminal):
    descriptor = os.open(terminal, os.O_RDONLY | os.O_NOCTTY)
    try:
        return tuple(os.get_terminal_size(descriptor))
    finally:
        os.close(descriptor)


def squeezed(text):
    """tmux gives a tab as spaces, and keeps some erased cells."""
    return "".join(text.split())


@pytest.mark.parametrize("count", [1, 4], ids=["one size", "resized"])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_log_holds_every_line_of_the_history(harness, seed, count):
    program = Program(seed)
    # tmux can misplace its own cursor when it wraps anew what was not tame, so that comes last.
    program.is_tame = True
    first, parts = program.lines(60), [program.part() for _ in range(count - 1)]
    program.is_tame = False
    parts.append(program.part())
    parts[0] = f"BEGIN\r\n{first}{parts[0]}"
    sizes = [(program.dice.randint(6, 14), program.dice.randint(20, 60)) for _ in parts]
    history, text = play(harness, parts, sizes)
    assert len(history) > 40
    logged = squeezed(text)
    assert [line for line in history if squeezed(line) not in logged] == []
    if count == 1:  # and nothing else. After a resize it also keeps lines that tmux overwrites
        assert logged == "BEGIN" + squeezed("".join(history))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_status_line_costs_no_line_however_the_pane_is_resized(harness, seed):
    """As a progress display does, it moves up by the rows that it took at the width it knew."""
    program, parts, printed, climb = Program(seed), [], [], 0
    sizes = [(program.dice.randint(8, 14), program.dice.randint(10, 30) * 2) for _ in range(4)]
    for _, columns in sizes:
        parts.append("" if parts else "BEGIN\r\n")
        for _ in range(10):
            lines = [program.text().rstrip() for _ in range(program.dice.randrange(4))]
            status = "状" * program.dice.randint(1, 45)
            parts[-1] += f"\x1b[{climb}A\x1b[J" if climb else ""
            parts[-1] += "".join(f"{line}\r\n" for line in (*lines, status))
            printed, climb = printed + lines, -(-2 * len(status) // columns)
    _, text = play(harness, parts, sizes)
    remaining = iter(text.split("\n"))
    assert [line for line in printed if line not in remaining] == []
    assert sum("状" in line for line in text.split("\n")) <= len(sizes)
