"""Each changing request, sent twice at once under one key, with its senders killed at random.

The ssh here is a stand-in.
"""

import contextlib
import json
import random
import time

import psutil
import pytest
from support import mcp_client
from support.harness import FULL, PATIENCE, finish
from support.plans import held, job, step
from support.stand_in_ssh import use_stand_in_ssh

import muxcore
from muxcore.testing import wait_until


def test_a_job_remembers_every_key_that_retried_it(harness):
    muxcore.add("q", ["log", "a"], name="j").wait(PATIENCE)
    for key in "ABA":
        muxcore.retry("q:j", key=key).wait(PATIENCE)
    assert harness.log() == ["a"] * 3  # once for the add, and twice for the retries


def test_a_repeated_add_leaves_an_abort_alone_and_its_key_goes_with_its_run(harness):
    def add():
        return muxcore.add("q", ["sleep", "600"], name="j", key="k").run

    add().abort()
    assert add().status().state == "aborted"
    muxcore.prune(refs=["q"])
    assert harness.sql("SELECT * FROM requests") == []


def test_a_repeat_that_would_drive_is_refused_under_the_first_requests_driver(harness):
    plan = harness.plan(job("j", held("a")))
    run = muxcore.run(plan, fresh=True, detach=True, key="k")
    with pytest.raises(muxcore.Refused, match="being driven"):
        muxcore.run(plan, fresh=True, key="k")
    harness.release("a")
    run.wait(PATIENCE)
    assert (muxcore.run(plan, fresh=True, key="k").id, harness.log()) == (run.id, ["a"])


class CommandLine:
    def __init__(self, harness, *flags):
        self.harness, self.flags = harness, flags

    def start(self, verb, words, _arguments, key):
        return self.harness.start_cli(*self.flags, verb, "--json", "--key", key, *words)

    def kill(self, sender):
        sender.kill()

    def result(self, sender):
        done = finish(sender)
        return json.loads(done.stdout) if done.returncode >= 0 else {"killed": True}


class Ssh(CommandLine):
    def kill(self, sender):
        """Its server, so that the client asks again by itself."""
        with contextlib.suppress(psutil.Error):
            for process in psutil.Process(sender.pid).children(recursive=True):
                if process.cmdline()[-1:] == ["serve"]:
                    process.kill()


class Mcp:
    def __init__(self, harness, stack):
        self.harness, self.stack, self.server = harness, stack, None

    def start(self, verb, _words, arguments, key):
        if self.server is None:
            self.server = self.stack.enter_context(mcp_client.connect(self.harness.sandbox))
        return self.server.begin(verb, key=key, **arguments)

    def kill(self, _call):
        self.server.server.kill()
        self.server = None

    def result(self, call):
        killed = call.exception(2 * PATIENCE)
        return {"killed": True} if killed else call.result().structured_content


@pytest.fixture(params=["local", "ssh", "mcp"])
def front(request, harness):
    use_stand_in_ssh(harness.sandbox)
    (harness.home / "state-far").symlink_to(harness.sandbox.state_dir)
    with contextlib.ExitStack() as stack:
        fronts = {"local": CommandLine(harness), "ssh": Ssh(harness, "--host", "far")}
        yield fronts.get(request.param) or Mcp(harness, stack)


def prepare(harness, verb, name):
    """The request's words and its MCP arguments. Each time that it takes effect logs `name`."""
    if verb == "launch":
        return ["--", "log", name], {"command": ["log", name]}
    if verb == "add":
        arguments = {"run": name, "name": "j", "command": ["log", name]}
        return [name, "--name", "j", "--", "log", name], arguments
    if verb in ("send", "keys"):
        reader = f"echo ready; while read line; do log {name}; done"
        launch = harness.launch("sh", "-c", reader)
        wait_until(lambda: "ready\n" in launch.logs().output, "the reader")
        words = [launch.id, "x" if verb == "send" else "Enter"]
        what = {"text": "x"} if verb == "send" else {"keys": ["Enter"], "expect": "ready"}
        return words, {"ref": launch.id, **what}
    parks_at_first = f"if [ -e ~/{name} ]; then log {name}; else : > ~/{name}; fi; false"
    plan = harness.plan(job("j", step("a", ["sh", "-c", parks_at_first])), file=f"{name}.toml")
    assert muxcore.run(plan).state == "parked"
    words = {"retry": [f"{plan}:j"], "run": [plan, "--fresh"], "resume": [plan, "--retry", "j"]}
    return words[verb], {"ref": f"{plan}:j"}


@pytest.mark.parametrize("seed", range(5 if FULL else 1))
def test_each_request_takes_effect_once(harness, front, seed):
    chance, told = random.Random(seed), {}
    verbs = ["launch", "add", "retry", "send", "keys"]
    verbs += [] if isinstance(front, Mcp) else ["run", "resume"]  # which MCP does not offer
    killed = verbs if FULL or not isinstance(front, Mcp) else chance.sample(verbs, 2)
    for verb in verbs:
        request = (verb, *prepare(harness, verb, name := f"{verb}-{seed}"), name)
        claimed = count_keys(harness)
        senders = [front.start(*request) for _ in range(2)]
        if verb in killed:
            wait_until(lambda: count_keys(harness) > claimed, f"{verb} to claim its key")  # noqa: B023
            time.sleep(chance.choice([0, chance.uniform(0, 0.3)]))  # the moment of the kill
            front.kill(chance.choice(senders))
        results = [*map(front.result, senders), front.result(front.start(*request))]
        # A server that is killed before its greeting leaves its own sender with "nothing was done".
        answered = [
            each for each in results[:2] if "Nothing was done" not in str(each.get("error"))
        ]
        statuses = {each.get("exit_status") for each in (*answered, results[-1])}
        assert answered and statuses <= {None, 1}, (verb, results)
        told[name] = results[-1]
    endings = [muxcore.get(run.id).wait(PATIENCE).state for run in muxcore.index(all=True).runs]
    assert set(endings) <= {"done", "parked", "aborted"}
    assert endings.count("aborted") == verbs.count("run")  # the run that --fresh has replaced
    # A kill can make a request fail, or leave its outcome unknown. The repeat must then say so.
    sure = [name for name, last in told.items() if is_sure(last)]
    wait_until(lambda: set(sure) <= set(harness.log()), f"each of {sure} to take effect")
    assert sorted(harness.log()) == sorted(set(harness.log()))
    assert {name.partition("-")[0] for name in told.keys() - sure} <= {"launch", "send", "keys"}


def count_keys(harness):
    muxcore.index()  # which makes the journal
    return len(harness.sql("SELECT * FROM requests"))


def is_sure(result):
    return not result.get("error") and result.get("state") != "unknown"
