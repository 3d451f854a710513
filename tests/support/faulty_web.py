"""The real `muxcore web`, killed in its next action once ~/die-at exists.

That file has the number of writes and side effects to let pass, or "reply" to let all of them.
"""

import sys
from pathlib import Path

import faulty_driver

import muxcore.cli
from muxcore.web.actions import Order
from muxcore.web.board import Host

read_order = Order.of


def armed(form):
    if (file := Path.home() / "die-at").exists():
        point = file.read_text()
        file.unlink()
        Host.catch_up = lambda _: faulty_driver.die()
        if point != "reply":
            faulty_driver.kill_at_effect(point)
    return read_order(form)


if __name__ == "__main__":
    Order.of = armed
    sys.exit(muxcore.cli.main(sys.argv[1:]))
