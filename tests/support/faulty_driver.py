"""The real command line, with one fault injected: faulty_driver.py FAULT VALUE WORD..."""

import itertools
import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import muxcore_tmux.backend  # noqa: F401 (imported now, so that no fault is spent on imports)

import muxcore.cli.command
import muxcore.cli.renderings
import muxcore.runs.admission
import muxcore.verbs.resume
from muxcore.journal import Journal
from muxcore.runs.worker import Worker
from muxcore.system.processes import kernel

EFFECTS = ("os.mkdir", "os.chmod", "os.remove", "os.rename", "os.truncate", "subprocess.Popen")


def before_each_write(act):
    """A write is a statement that makes a change last: a COMMIT, or one outside a transaction."""
    query = Journal.query

    def watched(journal, sql, *values):
        changes = sql.startswith(("INSERT", "UPDATE", "DELETE"))
        with journal._lock:
            if sql == "COMMIT" or (changes and not journal._connection.in_transaction):
                act(journal)
            return query(journal, sql, *values)

    Journal.query = watched


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def kill_at_effect(number):
    counter = itertools.count()

    def count(*_):
        if next(counter) == int(number):
            die()

    def audit(event, arguments):
        if event in EFFECTS or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            count()

    before_each_write(count)
    sys.addaudithook(audit)


def kill_in_merges(file):
    """The file gives jobs the points of their merges at which to die. Each is met once.

    A point is a word of a git command that has just started. Or it is a number, which counts the
    writes, and the moments just before and just after each start of git.
    """
    merge, work, start = threading.local(), Worker.work, subprocess.Popen.__init__
    victims = json.loads(Path(file).read_text())

    def count(words=()):
        if getattr(merge, "job", None) in victims and victims[merge.job] in (next(merge.n), *words):
            del victims[merge.job]
            Path(file).write_text(json.dumps(victims))
            die()

    def watched_work(worker, *, is_merging):
        merge.job, merge.n = is_merging and worker._name, itertools.count()
        return work(worker, is_merging=is_merging)

    def watched_start(process, argv, **options):
        count()
        start(process, argv, **options)
        count(argv if argv[0] == "git" else ())

    Worker.work, subprocess.Popen.__init__ = watched_work, watched_start
    before_each_write(lambda _: count())
    sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove") and count())


def kill_at_statement(number):
    counter, connect = itertools.count(), sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda _: next(counter) == int(number) and die())
        return connection

    sqlite3.connect = traced


def kill_after(seconds):
    timer = threading.Timer(float(seconds), die)
    timer.daemon = True
    timer.start()


def suspend_in_dispatch_of(step):
    def suspend(journal):
        if journal.query("SELECT 1 FROM attempts WHERE step = ?", step):
            os.kill(os.getpid(), signal.SIGSTOP)

    before_each_write(suspend)


def boot(name):
    kernel.boot_id = lambda: name


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    globals()[sys.argv[1]](sys.argv[2])
    sys.exit(muxcore.cli.main(sys.argv[3:]))
