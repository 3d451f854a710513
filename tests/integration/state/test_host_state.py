"""What the far end of `--host` does with paths and late requests. The ssh here is a stand-in."""

import json
import subprocess

from support.harness import MUXCORE
from support.plans import held, job
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.transports import frames
from muxcore.verbs.ask import Ask
from muxcore.verbs.launch import StartLaunch
from muxcore.verbs.send import Send
from muxcore.verbs.wait import Wait


def test_a_tilde_works_in_every_ref_and_path(harness):
    use_stand_in_ssh(harness.sandbox)
    harness.plan(job("a", held("a")))
    for verb, *words in (
        ("up", "~/plan.toml"),
        ("add", "~/plan.toml", "--name", "b", "--needs", "a", "--cwd", "~", "--", "true"),
        ("wait", "~/plan.toml:a", "--output", "output of a"),
        ("abort", "~/plan.toml:a", "~/plan.toml"),
        ("close", "~/plan.toml"),
        ("logs", "~/plan.toml:a:a"),
        ("prune", "--json", "~/plan.toml"),
    ):
        done = harness.cli("--host", "far", verb, *words)
        assert done.returncode == 0, (verb, done.stderr)
    assert muxcore.Client(host="far").get("~/plan.toml").ref in json.loads(done.stdout)["pruned"]


def test_a_request_that_is_sent_again_waits_only_for_the_time_that_is_left():
    requests = [Ask("a", "b", timeout="1m"), Send("a", "b"), Wait(["a"]), StartLaunch(["a"])]
    assert [each.resent_after(45).timeout for each in requests] == [15, 0, None, 60]


def test_a_request_that_arrives_after_its_own_repeat_is_not_performed(harness):
    def serve(attempt):
        request = frames.of_request(StartLaunch(("log", "once"), cwd="~/made"))
        line = frames.pack({**request, "call": "c", "attempt": attempt})
        done = subprocess.run([*MUXCORE, "serve"], input=line, capture_output=True, timeout=60)
        return frames.unpack(done.stdout.split(b"\n")[-2])

    assert serve(1)["error"] == "BadInput"  # so the client has said that nothing was started
    (harness.home / "made").mkdir()
    assert (serve(0)["error"], muxcore.index().launches) == ("Unreachable", ())
