"""Wherever in a verb a prune falls, the verb does its work or says that the thing is gone."""

import contextlib
import itertools
import subprocess
from unittest import mock

from support.harness import FULL, PATIENCE
from support.plans import job

import muxcore
from muxcore import cli
from muxcore.journal import Journal

VERBS = ["status", "status q:j", "wait l q plan.toml:j", "logs l", "close l q"]
MORE_VERBS = [
    "status l", "status q", "status plan.toml", "wait l --output out", "logs plan.toml:j:j",
    "capture l", "events l", "events q", "abort l q:j plan.toml --tree --close", "drain q",
    "resume", "resume q", "send l hi", "send q:j hi", "keys l y", "up plan.toml", "run plan.toml",
    "launch --name l --key k -- echo out", "add q --name k -- true", "retry q:j",
    "retry plan.toml:j", "run --fresh plan.toml", "add plan.toml --name k -- true",
]  # fmt: skip


@contextlib.contextmanager
def pruning_before_statement(number, root):
    """Through a connection of its own. Gives a list that is empty until it has pruned."""
    counter, query, pruned = itertools.count(), Journal.query, []

    def counted(journal, sql, *values):
        if not pruned and not journal._connection.in_transaction and next(counter) == number:
            pruned.append(True)
            muxcore.Client(root).prune()
        return query(journal, sql, *values)

    with mock.patch.object(Journal, "query", counted):
        yield pruned


def test_no_verb_takes_a_prune_for_damage(harness, capsys, monkeypatch):
    monkeypatch.chdir(harness.home)
    monkeypatch.setattr("signal.signal", lambda *_: None)  # a driver takes over the signals
    monkeypatch.setattr("muxcore.verbs.prune._READING", 0)  # the prune holds up the very waiter
    harness.cli("launch", "--name", "l", "--key", "k", "--wait", "--", "echo", "out")
    harness.cli("add", "q", "--name", "j", "--", "true")
    harness.cli("run", harness.plan(job("j")))
    for verb, *refs in (("wait", "q"), ("close", "l")):
        assert harness.cli(verb, *refs).returncode == 0
    faults, copies = set(), itertools.count()
    for verb in VERBS + MORE_VERBS * FULL:
        words = verb.split()
        for number in itertools.count():
            root = harness.home / f"state-{next(copies)}"
            subprocess.run(["cp", "-a", harness.sandbox.state_dir, root], check=True)
            with pruning_before_statement(number, root) as pruned:
                status = cli.main(["--state-dir", str(root), *words])
            said = capsys.readouterr().err
            is_gone = status == 2 and ("pruned" in said or "is called" in said)
            is_refused = status == 3 and words[0] in ("send", "keys")
            needs_its_ref = words[1:] and words[0] not in ("launch", "add", "up", "run")
            if status and not (is_gone and needs_its_ref) and not is_refused:
                faults.add((verb, status, said))
            client = muxcore.Client(root)
            muxcore.wait([client.get(run.id) for run in client.index().runs], timeout=PATIENCE)
            if not pruned:
                break
        assert number, verb
    assert not faults, "\n".join(map(str, sorted(faults)))


PRUNE_BEFORE = """
import subprocess, sys
from muxcore.verbs import wait as module
original = module.{name}
def after_prune(*given):
    for words in (["wait", "l"], ["prune", "--close"]):
        subprocess.run([sys.executable, "-m", "muxcore", *words], capture_output=True)
    return original(*given)
module.{name} = after_prune
"""


def test_a_prune_leaves_a_launch_to_whoever_waits_for_its_status(harness):
    preamble = PRUNE_BEFORE.format(name="Wait.perform")
    words = ("launch", "--name", "l", "--wait", "--", "sh", "-c", "echo out; exit 7")
    done = harness.cli(*words, preamble=preamble)
    assert (done.returncode, done.stdout) == (7, "out\n")
    preamble = PRUNE_BEFORE.format(name="wait")
    assert harness.cli("wait", "l", preamble=preamble).returncode == 7
    assert len(muxcore.prune(close=True)) == 1
