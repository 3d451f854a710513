import contextlib
import json
import re
from dataclasses import KW_ONLY
from typing import Annotated

from muxcore.agents.activity import observe
from muxcore.context import Context
from muxcore.errors import BadInput, MuxcoreError, Refused
from muxcore.hints import hint
from muxcore.journal import events, requests
from muxcore.messages.choices import Chooser
from muxcore.messages.input import input_of
from muxcore.model.documents import Answered
from muxcore.model.keys import RequestKey, key_for
from muxcore.model.menus import options_of
from muxcore.model.options import Option
from muxcore.verbs import refs
from muxcore.verbs.request import Key, Ref, Request

_LONGEST_TEXT = 4000  # characters


class AnswerDialog(Request[Answered]):
    """Answer an agent's dialog with one of its options.

    The option is selected, seen to be selected, and only then confirmed. `yes` allows this one
    action, and never picks "always".
    """

    verb = "answer"
    task = "talk"
    examples = ("agent yes", "agent no --dialog 5f3a9c1e", "agent Blue", "agent --text 'Use teal'")
    tool = """Answer an agent's dialog with one of its `options`. This acts with the user's
    authority: read the dialog, and approve only what the user has allowed."""

    ref: Ref
    choice: Annotated[
        str | None,
        Option("yes, no, or an option's label or a part of it", "CHOICE", positional=True),
    ] = None
    _: KW_ONLY
    dialog: Annotated[
        str | None, Option("press nothing unless the open dialog has this dialog_id", "ID")
    ] = None
    text: Annotated[str | None, Option("a free-text answer, for an option that takes one", "T")] = (
        None
    )
    key: Key = None

    def perform(self, context: Context) -> Answered:
        text, journal = self._checked_text(), context.journal
        recipient = refs.launch_or_job(journal, self.ref).ref
        asked = {"choice": self.choice, "dialog": self.dialog, "text": text}
        key = key_for("answer", self.key, recipient=recipient, **asked)
        with requests.turn(journal.root, key, context.deadline):
            if earlier := requests.find(journal, key):
                return _repeated(context, earlier)
            return self._give(context, key, refs.one_launch(journal, recipient).id, text)

    def _give(
        self, context: Context, key: RequestKey | None, launch_id: str, text: str | None
    ) -> Answered:
        journal, chooser = context.journal, Chooser(input_of(context, launch_id), self.dialog)

        def commit(label: str) -> None:
            requests.claim(journal, key, launch_id, json.dumps([chooser.dialog_id, label]))

        try:
            label = chooser.choose(self.choice, text, commit)
        except Refused:
            if key:
                requests.release(journal, key)
            raise
        with contextlib.suppress(MuxcoreError):  # an error would invite a repeat with a new key
            if key:
                requests.finish(journal, key)
        return _outcome(context, launch_id, chooser.dialog_id, label)

    def _checked_text(self) -> str | None:
        """As one line, since a line break could confirm the option."""
        for name in ("choice", "dialog", "text"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise BadInput(f"the {name} is empty, or is no string. Give one, or leave it out.")
        if self.text is None:
            if self.choice is None:
                raise BadInput("no choice was given. Give yes, no, or the label of an option.")
            return None
        text = re.sub(r"[\t\n\r]+", " ", self.text.strip())
        if len(text) > _LONGEST_TEXT:
            raise BadInput(
                f"the text is over {_LONGEST_TEXT:,} characters. Put it in a file, and name that."
            )
        if re.search("[\0-\x1f\x7f-\x9f\ud800-\udfff]", text):
            raise BadInput("the text has a control character, or is not UTF-8. Take that out.")
        return text


def _repeated(context: Context, earlier: requests.Claim) -> Answered:
    dialog_id, label = json.loads(earlier.message or "")
    outcome = _outcome(context, earlier.owner, dialog_id, label)
    past = events.after(context.journal, 0, types=["dialog.answered"], launch=earlier.owner)
    if earlier.outcome is None and all(event.dialog_id != dialog_id for event in past):
        raise MuxcoreError(
            "an earlier request with this key was cut off, and its answer was not seen to arrive. "
            f"Nothing was pressed now. See {hint('status', earlier.owner)}."
        )
    return outcome


def _outcome(context: Context, launch_id: str, dialog_id: str, label: str) -> Answered:
    with contextlib.suppress(MuxcoreError):  # the answer stands, whatever has become of the launch
        now = observe(context, launch_id).launch
        return Answered(dialog_id, label, now.activity, now.dialog, now.dialog_id, options_of(now))
    return Answered(dialog_id, label)
