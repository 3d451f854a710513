"""The web page beside 200 jobs, in Chromium. The agent is Claude Code, on the tests' mock model."""

from collections.abc import Iterator
from statistics import median

from stage import ROUNDS, compared
from support.plans import job, step, toml
from support.web import PHONE, Server, chromium
from talking import bring_up_dialog, dialog_lag, real_agent

import muxcore

JOBS = 200
# Notes when the next dialog is in the page.
WATCH = """() => { window.shownAt = null; new MutationObserver((_, observer) => {
    if (document.querySelector(".options")) { window.shownAt = Date.now(); observer.disconnect(); }
}).observe(document.body, { childList: true, subtree: true }) }"""


def web() -> Iterator[str]:
    with real_agent("claude") as agent:
        jobs = [job(f"j{number}", step("s", ["true"])) for number in range(JOBS)]
        muxcore.run(agent.sandbox.write("plan.toml", f"parallel = 4\njob = {toml(jobs)}"))
        # In turn, since either observer would do the other's work.
        waits = [dialog_lag(agent, number) for number in range(ROUNDS)]
        lags = []
        with Server() as server, chromium() as browser:
            size = len(server.enter().get().html.encode())
            page = browser.new_page(viewport=PHONE)
            page.goto(server.address)
            for number in range(ROUNDS):
                page.locator(".options").wait_for(state="detached")
                page.evaluate(WATCH)
                with bring_up_dialog(agent, number) as show:
                    appeared = show()
                    page.locator(".options").wait_for()
                    lags.append(page.evaluate("window.shownAt") - appeared * 1e3)
    yield f"the first view, with {JOBS} jobs: {size / 1e3:.0f} KB"
    yield compared("a dialog, to the page", median(lags), "to wait's return", median(waits))
