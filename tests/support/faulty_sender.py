"""The real command line, killed in a delivery: faulty_sender.py POINT SIGNAL WORD..."""

import os
import signal
import sys

import muxcore.cli
from muxcore.messages import mailbox
from muxcore.messages.input import Input

POINTS = ("before the paste", "after the paste", "before Enter", "after Enter")


def die_at(point, number):
    commit, send, passed = mailbox.commit, Input.send, set()

    def reach(here):
        if here == point and not passed:
            passed.add(here)
            os.kill(os.getpid(), number)

    def watched_commit(*arguments):
        commit(*arguments)
        reach("before the paste")

    def watched_send(self, keys, **options):
        reach("before Enter" if keys == "\r" else None)
        send(self, keys, **options)
        reach("after Enter" if keys == "\r" else "after the paste")

    mailbox.commit, Input.send = watched_commit, watched_send


def program(point, name="SIGKILL"):
    return sys.executable, __file__, point, name


if __name__ == "__main__":
    die_at(sys.argv[1], signal.Signals[sys.argv[2]])
    sys.exit(muxcore.cli.main(sys.argv[3:]))
