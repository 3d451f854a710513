"""What `muxcore web` shows and does, over plain HTTP and so with no JavaScript."""

import http.client
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.asking import asker
from support.harness import FULL
from support.plans import held, job, step
from support.project import Project
from support.stand_in_ssh import use_stand_in_ssh
from support.web import Server

import muxcore
from muxcore.testing import wait_until

__all__ = ["asker"]

FAULTY = (sys.executable, str(Path(__file__).parents[2] / "support/faulty_web.py"))
LONE_NUMBER = r'(?m)(?:^|<p>|output">)(\d+)(?=$|</p)'
MARKUP = "<blink x='\"'>&lt;"
ESCAPES = "\x1b[31m\x1b]0;title\x07\u202e"


def confirmed(server, ref, verb):
    return server.get("/confirm", ref=ref, verb=verb).buttons[verb.capitalize()]


def shown(server, text, path="/", **query):
    return wait_until(lambda: text in (page := server.get(path, **query)).text and page, text)


def test_a_double_tap_answers_once_and_a_late_one_presses_nothing(asker):
    with Server() as server:
        updates = server.updates(server.enter().get())
        asker.open("make")
        page = next(each for each in updates if "Run make?" in each.text)
        asker.order("0 again")
        with ThreadPoolExecutor() as pool:
            replies = list(pool.map(server.post, [page.buttons["Yes"]] * 2))
        for reply in [*replies, server.post(page.buttons["Yes"])]:
            assert reply.outcome in ("done", "waiting")
        wait_until(lambda: asker.answers, "the answer")
        late = server.post(page.buttons["No"])
        assert late.outcome == "failed" and "nothing was pressed" in late.text
        assert asker.answers == [(1, "Yes")]
        server.post(shown(server, "Run make?", "/view", ref=asker.launch.id).buttons["No"])
        wait_until(lambda: asker.answers == [(1, "Yes"), (2, "No")], "the next dialog's answer")


def test_markup_and_escapes_stay_text_in_every_field(harness, monkeypatch):
    project = Project(harness)
    harness.sandbox.write("nasty", f"{MARKUP}{ESCAPES}\n")
    turn = "cat ~/nasty | tee '<blink>.py' \"$(printf 'a\\033b')\"; printf '\\377' >> '<blink>.py'"
    keys = {"worktree": "<blink>", "merge": None}
    bad = step("<blink>", "cat ~/nasty; false", on_park=MARKUP + ESCAPES)
    good = project.agent_job("good", turn, prompt=MARKUP + ESCAPES, job_keys=keys)
    project.run(good, job("bad", bad), file="<blink>.toml")
    launch = harness.launch("sh", "-c", f"cat ~/nasty; exec sleep 600 # {ESCAPES}", name="<blink>")
    run = harness.run().id
    with Server() as server:
        pages = [shown(server.enter(), "2 files"), server.get("/view", ref=run)]
        pages += [server.get("/view", ref=ref) for ref in (f"{run}:good", f"{run}:bad")]
        pages += [shown(server, MARKUP, "/view", ref=launch.id)]
        pages += [server.get("/diff", ref=f"{run}:good")]
        assert all(MARKUP in page.text for page in pages)
        assert "\\x1b[31m" in pages[-1].text and "\\u202e" in pages[-1].text
        pages += [server.get("/confirm", ref=launch.id, verb="abort")]
        pages += [server.get("/view", ref=MARKUP + ESCAPES)]
        pages += [server.post({"verb": "retry", "ref": MARKUP, "key": MARKUP, "back": MARKUP})]
        server.cookie = ""
        pages += [server.get(**{MARKUP: MARKUP + ESCAPES})]
        for page in pages:
            assert "&lt;blink" in page.html and "blink" not in page.tags
            assert not re.search("[\x1b\x07\u202e]", page.html)


def test_a_dialog_stays_text(asker):
    asker.open(MARKUP)
    with Server() as server:
        assert "blink" not in shown(server.enter(), MARKUP).tags


def test_much_comes_in_pages(harness):
    project = Project(harness)
    write = "seq -f 'value_%g = call(1, \"text\")' 50000 > big.py; seq 1000"
    waiting = [job(f"j{n}", needs=["stuck"]) for n in range(197)]
    talk = project.agent_job("talk", "seq 50000", job_keys={"changes": False, "merge": None})
    project.run(
        project.job("big", write, merge=None), talk, job("stuck", step("s", "false")), *waiting
    )
    run = harness.run().id

    def follow(page, label, most=100):
        pages = [page]
        while label in pages[-1].links and len(pages) < most:
            pages.append(server.get(pages[-1].links[label]))
        assert all(len(each.html.encode()) < 300_000 for each in pages)
        return pages

    with Server() as server:
        [first] = follow(shown(server.enter(), "+50000"), "")
        listed = follow(server.get(first.links["All 200 jobs"]), "Next page")
        assert sum(page.html.count("<li ") for page in listed) == 200
        diff = follow(server.get("/diff", ref=f"{run}:big"), "Next page", 100 if FULL else 3)
        numbers = [n for page in diff for n in re.findall(r"(\d+)value_(\d+) =", page.text)]
        assert numbers == [(str(n + 1),) * 2 for n in range(50000 if FULL else len(numbers))]
        assert len(numbers) > 2000 and all("big.py" in page.text for page in diff)
        for name, count in (("big", 1000), ("talk", 50000)):
            pages = follow(server.get("/view", ref=f"{run}:{name}"), "Earlier")[::-1]
            lines = [n for page in pages for n in re.findall(LONE_NUMBER, page.html)]
            assert len(pages) > 1 and lines == [str(n + 1) for n in range(count)]


def test_several_hosts_are_shown_and_one_may_be_down(harness):
    use_stand_in_ssh(harness.sandbox)
    harness.sandbox.write("down-gone", "")
    nap = muxcore.Client(host="far").launch(["sleep", "600"], name="nap")
    with Server("--host", "gone", "--host", "far") as server:
        shown(server.enter(), "gone is down")
        shown(server, "sleep 600", "/view", ref=nap.id)  # as a notification links to it
        server.post(confirmed(server, nap.id, "abort"))
        assert nap.wait(60).state == "aborted"


class Cases:
    """Each sets the scene, yields a form, and after the form's repeats checks what happened."""

    def __init__(self, harness, request):
        self.harness, self.request = harness, request

    def answer(self, server, name):
        asker = self.request.getfixturevalue("asker")
        before = len(asker.answers)
        asker.open(name)
        asker.order("0 again")
        outcome = yield shown(server, f"Run {name}?").buttons["Yes"]
        assert len(asker.answers) - before in ([1] if outcome == "done" else [0, 1])

    def send(self, server, name):
        editor = self.harness.editor(log=name)
        outcome = yield shown(server, "Send", "/view", ref=editor.id).buttons["Send"] | {
            "text": "Hi"
        }
        editor.send("End")
        wait_until(lambda: "End" in self.harness.sandbox.read(name), "the last message")
        assert self.harness.sandbox.read(name).count("Hi") in ([1] if outcome == "done" else [0, 1])

    def merge(self, server, name):
        self.project = project = getattr(self, "project", None) or Project(self.harness)
        before = len(project.subjects())
        project.run(project.job(name, f"touch {name}", merge=None), file=f"{name}.toml")
        assert (yield confirmed(server, project.ref(name), "merge")) == "done"
        assert (len(project.subjects()), name in project.files()) == (before + 1, True)

    def retry(self, server, name):
        parked = muxcore.add(name, ["sh", "-c", f"log {name}; false"], name="j")
        parked.run.wait(60)
        assert (yield confirmed(server, parked.ref, "retry")) == "done"
        parked.run.wait(60)
        assert self.harness.log().count(name) == 2

    def resume(self, server, name):
        self.harness.plan(job("j", held(name)), file=f"{name}.toml")
        self.harness.crash_in(name)
        run = self.harness.run()
        self.harness.release(name)
        assert run.status().state == "interrupted"
        assert (yield shown(server, "Resume", "/view", ref=run.id).buttons["Resume"]) == "done"
        assert (run.wait(60).state, self.harness.log().count(name)) == ("done", 1)

    def abort(self, server, name):
        running = muxcore.add(name, ["hold", name], name="j")
        self.harness.await_step(name)
        form = confirmed(server, running.ref, "abort")
        assert (yield form) == "done"
        assert running.status().state == "aborted"
        running.retry()
        self.harness.await_step(name, 2)
        settled(self.server, form)
        assert running.status().state == "running"


def settled(server, form):
    return wait_until(
        lambda: (found := server.post(form).outcome) != "waiting" and found, "its end"
    )


@pytest.mark.parametrize("verb", ["answer", "send", "merge", "retry", "resume", "abort"])
def test_the_server_is_killed_in_an_action_and_the_repeat_does_nothing_twice(
    harness, request, verb
):
    if verb == "answer":
        request.getfixturevalue("asker")  # whose plugin the server needs
    cases = Cases(harness, request)
    cases.server = Server(program=FAULTY).enter()
    for point in [*(range(25) if FULL else [4]), "reply"]:
        case = getattr(cases, verb)(cases.server, f"at-{point}")
        form = next(case)
        harness.sandbox.write("die-at", str(point))
        with pytest.raises((OSError, http.client.HTTPException)):
            settled(cases.server, form)
        cases.server = cases.server.restarted(program=FAULTY)
        outcome = settled(cases.server, form)
        assert settled(cases.server, form) == outcome
        with pytest.raises(StopIteration):
            case.send(outcome)
    assert "Traceback" not in cases.server.stop()
