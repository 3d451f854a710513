"""The message that tells a retry why the last try failed."""

import shlex

from muxcore import logs
from muxcore.context import Context
from muxcore.errors import MuxcoreError
from muxcore.journal import launches, runs
from muxcore.launches import panes
from muxcore.launches.folder import LaunchFolder
from muxcore.model import recovery
from muxcore.model.launches import LaunchRecord
from muxcore.runs.current import Current

LAST_LINES = 200
LAST_CHARACTERS = 16_000  # at four bytes each, this still fits in one argument


def feedback(context: Context, current: Current) -> str:
    journal = context.journal
    for attempt in reversed(runs.attempts(journal, current.job)):
        launch = launches.find(journal, attempt.launch) if attempt.outcome == "failed" else None
        if launch is None or launch.started_at is None:
            continue
        if attempt.kind != "verify" and current.step.ends_with_turn:
            return "Your last turn did not finish. Continue."  # its output is only a screen
        verify = current.step.verify or ()
        shown = verify[2] if verify[:2] == ("sh", "-c") and len(verify) == 3 else shlex.join(verify)
        what = f"The check `{shown[:500]}`" if attempt.kind == "verify" else "The last try"
        said = f"{what} {recovery.failure_of('command', launch)}."
        output = _end_of_output(context, launch)[-LAST_CHARACTERS:].replace("\0", "").strip("\n")
        return f"{said} The end of its output:\n\n{output}" if output.strip() else said
    return "continue"


def _end_of_output(context: Context, launch: LaunchRecord) -> str:
    log = LaunchFolder(context.journal.root, launch.id) / "log"
    try:
        if logs.is_recorded(log):
            return "".join(page.text for page in logs.pages(log, ended=True, tail=LAST_LINES))
        return panes.screen_output(context, launch).text
    except MuxcoreError:
        return ""  # the retry is still told that it failed
