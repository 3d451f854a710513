"""Sends an agent a prompt, and reads the answer to that very prompt from its transcript."""

from dataclasses import replace

from muxcore.agent_protocol import KeepsTranscript
from muxcore.agents.activity import Look, observe, observe_closely
from muxcore.agents.detection import find
from muxcore.context import Context
from muxcore.errors import BadInput, Refused, TimedOut
from muxcore.journal import writer
from muxcore.messages import delivery
from muxcore.messages.to_agent import Paste, Prompter, keystrokes_for, not_ready
from muxcore.messages.to_program import Keyboard
from muxcore.model.documents import Answer
from muxcore.model.messages import MessageRecord

_POLL = 0.15
_AT_DIALOG = 10.0  # for someone to answer a dialog that holds up the prompt
_RECORDING = 5.0  # for an agent that has turned idle to record how its turn ended


def ask(context: Context, message: MessageRecord) -> Answer:
    look = _agent(context, message.recipient)
    keyboard = Keyboard(context, delivery.running(context, message.recipient))

    def outwait_dialog() -> None:
        """An asker may have no time limit, and must learn that a person is needed."""
        limit = context.deadline.within(_AT_DIALOG)
        while (now := observe_closely(context, message.recipient)[1]) and _is_blocked(now):
            if limit.over:
                raise not_ready(keyboard.input, now)
            limit.pause(_POLL)

    try:
        with delivery.first_in_line(context, keyboard, message, outwait_dialog):
            outwait_dialog()
            _note_mark(context, message)
            prompter = Prompter(keyboard.input, message, wants_answer=True)
            arrived = prompter.deliver()
    except TimedOut:
        launch = observe(context, message.recipient)
        if launch.activity != "blocked" or context.deadline.cancelled:
            raise
        return Answer(message.id, "withdrawn", None, launch.activity, launch.dialog)
    prompt = prompter.paste
    message = message._replace(transcript=prompt.transcript, mark=prompt.mark)
    return _answer(context, delivery.finish(context, message, arrived), prompt, look)


def ask_again(context: Context, message: MessageRecord) -> Answer:
    """The answer to a message that has been sent already."""
    look = _agent(context, message.recipient)
    prompt = Paste(keystrokes_for(look, message).paste, message.transcript, message.mark)
    if not message.finished:  # its sender died as it typed, so only the transcript can tell

        def is_recorded() -> bool:
            now = observe_closely(context, message.recipient)[1]
            return bool(now and prompt.turns(now, now.transcript))

        if context.deadline.within(_RECORDING).until(is_recorded, every=_POLL):
            message = delivery.finish(context, message, arrived=True)
    return _answer(context, message, prompt, look)


def _is_blocked(look: Look) -> bool:
    return look.seen.activity == "blocked"


def _note_mark(context: Context, message: MessageRecord) -> None:
    """So that a repeat cannot take an earlier turn for this one, should this process die."""
    look = observe_closely(context, message.recipient)[1]
    if look and look.transcript and isinstance(look.agent, KeepsTranscript):
        mark = look.agent.mark(look.transcript)
        writer.change(context.journal, message, transcript=look.transcript, mark=mark)


def _agent(context: Context, launch_id: str) -> Look:
    if (look := delivery.agent_of(context, launch_id)) is None:
        find(context, delivery.running(context, launch_id))  # which names a broken plugin
        raise BadInput(
            f"launch {launch_id} runs no known agent, so nothing was sent. Use `send`, or launch "
            "it with --agent; `muxcore agents` lists them."
        )
    if not isinstance(look.agent, KeepsTranscript):
        raise Refused(f"the {look.name} plugin cannot read answers. Use `send` and `capture`.")
    return look


def _answer(context: Context, message: MessageRecord, prompt: Paste, look: Look) -> Answer:
    deadline = context.deadline
    recording = deadline.regardless(_RECORDING)
    while True:
        launch, now = observe_closely(context, message.recipient)
        answer = Answer(message.id, message.state, None, launch.activity, launch.dialog)
        if message.state != "delivered":
            return answer
        turns = prompt.turns(look, now.transcript if now else launch.transcript)
        state = turns[0].state if turns else "working"
        # An agent that still works may yet retry after an error, or add to its answer.
        if state != "working" and (launch.activity != "working" or len(turns) > 1):
            text = turns[0].answer
            said, error = (text or "", None) if state == "done" else (None, text)
            return replace(answer, answer=said, turn=state, error=error)
        if launch.activity == "blocked":
            return replace(answer, turn="working")
        if launch.activity not in ("idle", None):
            recording = deadline.regardless(_RECORDING)
        elif now and not turns and recording.over:
            cause = f"{look.plugin()} finds no answer in the agent's transcript"
            return replace(answer, error=cause)
        elif not now or recording.over:
            return replace(answer, turn="interrupted")
        if deadline.over:
            raise TimedOut(
                f"message {message.id} was delivered, but its answer did not come in time. "
                f"The turn goes on: see `muxcore wait {launch.id} --until idle,blocked`."
            )
        deadline.pause(_POLL)
