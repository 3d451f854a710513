"""How to drive each real agent against the mock model. Each module here is one, and has:

- `COMMAND`: the argv that starts it interactively. `ARGS` is that without the program.
- `AGENT`, if it has that: the agent's name in muxcore, where that is not the module's.
- `configure(sandbox, model, trusted=True)`: points it at the mock, through files in the sandbox's
  home and `os.environ`. The agent is then started in `workdir(sandbox)`.
- `DIALOGS`: a `Dialog` for each of "trust", "permission", "question" and "menu" that it has.
- `INTERRUPT`: the keys that end a turn. `CLEAR`: the keys that empty its input box.
- `QUIT`: the command that makes it exit.
- `FEATURES`: which it has of "subagents", "background" (commands), "compaction", "reset time" (it
  makes a limit's reset known), and "read", "edit" and "allow" (it can enforce those permissions).
- `after_delegating(answer)`: the model's replies between `Delegate` and the turn's end.
- `UNRECORDED(request)`, if it has that: true of requests whose tokens it records nowhere.
- `COUNTS_AT_EXIT`, if it has that: it records some of its tokens only as it exits.
- `RESET_ON_SCREEN_ONLY`, if it has that: as a one-shot it waits for a reset that it does not tell.
- `SLEEPS_UNTIL_RESET`, if it has that: it always waits for the reset, and never tells it.
- `NEXT_OPTION`, if it has that: the keys that move a dialog's selection, if not Down and Right.
- `SERVER_ADDS`, if it has that: proxy exceptions that muxcore cannot tell from the user's own.
- `LIMIT_PRECISION`, if it has that: the seconds to within which its screen shows a limit's reset.
- `ask_several(*questions)`, if it can: a reply that asks them in one dialog, all but the first with
  check boxes if it has those. `AFTER_CHECK_BOXES` is then the option that leads on.
- `propose_plan(stage, plan)`, if it has `/plan`: a function that makes the reply which proposes it.

Keys have tmux's names, which `muxcore keys` shares.
"""

import dataclasses
import importlib
import pkgutil

NAMES = [found.name for found in pkgutil.iter_modules(__path__)]


@dataclasses.dataclass(frozen=True)
class Dialog:
    """How one comes up: "trust" at a start with `trusted=False`, "permission" when the model
    replies with `Run`, "question" when it replies with `Ask`, and "menu" after `command`.
    """

    shows: str  # some of its text
    dismiss: tuple  # the keys that deny or close it
    approve: tuple = ("Enter",)
    command: str | None = None  # such as "/model"


def load(name):
    return importlib.import_module(f"{__name__}.{name}")


def with_options(questions):
    """Each is a question and its labels. Most agents' tools take them in this form."""
    return [
        {
            "question": text,
            "header": "Pick",
            "options": [{"label": x, "description": "One"} for x in labels],
        }
        for text, *labels in questions
    ]


def workdir(sandbox):
    path = sandbox.home / "work"
    path.mkdir(exist_ok=True)
    return path
