"""What the far end of `--host` does with paths and replies. The ssh here is a stand-in."""

import json
import subprocess

import pytest
from support.harness import MUXCORE, PATIENCE
from support.plans import held, job
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.transports import frames
from muxcore.verbs.launch import StartLaunch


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


@pytest.mark.parametrize("erased_by", ["receipt", "prune"])
def test_a_reply_rests_only_until_it_is_received_or_pruned(harness, erased_by):
    request = {**StartLaunch(("log", "once"), log=False).to_json(), "key": "k", "state_dir": None}
    kept = harness.sandbox.state_dir / "requests/k.reply"

    def serve(*sent):
        lines = b"".join(map(frames.pack, sent))
        done = subprocess.run([*MUXCORE, "serve"], input=lines, capture_output=True, timeout=60)
        return frames.unpack(done.stdout.split(b"\n")[-2])

    launch = muxcore.get(serve(request)["result"]["id"])
    assert "log once" in kept.read_text()
    if erased_by == "receipt":
        assert "format" in serve({"received": "k"}), "only the greeting is said"
    else:
        muxcore.prune()
    assert kept.read_text() == ""
    assert serve(request)["error"] == "Unreachable"
    launch.wait(PATIENCE)
    assert (len(muxcore.index().launches), harness.log()) == (1, ["once"])
