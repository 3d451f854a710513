"""Sends an agent a prompt, and reads the answer to that very prompt from its transcript."""

from dataclasses import replace

from muxcore.agent_protocol import KeepsTranscript
from muxcore.agents.activity import Look, observe
from muxcore.agents.detection import find
from muxcore.context import Context
from muxcore.errors import BadInput, Refused, TimedOut
from muxcore.hints import hint
from muxcore.journal import writer
from muxcore.launches.evidence import note_seen, reconcile
from muxcore.messages import delivery
from muxcore.messages.input import Input, input_of
from muxcore.messages.to_agent import Paste, Prompter, Trail, keystrokes_for, not_ready
from muxcore.messages.to_program import Keyboard
from muxcore.model.documents import Answer
from muxcore.model.menus import options_of
from muxcore.model.records import LaunchRecord, MessageRecord
from muxcore.model.transitions import MessageState
from muxcore.monitor import RELAXED

_AT_DIALOG = 10.0  # for someone to answer a dialog that holds up the prompt
_RECORDING = 5.0  # for an agent that has turned idle to record how its turn ended


def ask(context: Context, message: MessageRecord) -> Answer:
    to = input_of(context, message.recipient)
    look, keyboard = _agent(to), Keyboard(to)

    def outwait_dialog() -> Look | None:
        """Give up at a dialog that stays open, as the caller may have no time limit."""
        now = to.monitor.within(_AT_DIALOG).until_seen(lambda seen: not _is_blocked(seen.look)).look
        if now and _is_blocked(now):
            raise not_ready(to, now)
        return now

    try:
        with delivery.first_in_line(context, keyboard, message, outwait_dialog):
            _note_mark(context, message, newest := outwait_dialog())
            prompter = Prompter(to, message, newest, wants_answer=True)
            arrived = prompter.deliver()
    except TimedOut:
        launch = observe(context, message.recipient).launch
        if launch.activity != "blocked" or context.deadline.cancelled:
            raise
        return _unanswered(message.id, "withdrawn", launch)
    prompt = prompter.paste
    message = message._replace(transcript=prompt.transcript, mark=prompt.mark)
    return _answer(to, delivery.finish(context, message, arrived), prompter.trail, look)


def ask_again(context: Context, message: MessageRecord, launch_id: str) -> Answer:
    """The answer to a message that was sent already, to that launch or an earlier of its line."""
    since = reconcile(context.journal, message.recipient).created_at
    message = message._replace(recipient=launch_id)
    to = input_of(context, message.recipient)
    look = _agent(to)
    text = keystrokes_for(look, message).paste
    prompt = Trail(Paste(text, message.transcript, message.mark, since))
    if not message.finished:  # its sender died as it typed, so only the transcript can tell

        def is_recorded() -> bool:
            now = observe(context, message.recipient).look
            return bool(now and prompt.turns(now, now.transcript))

        if to.monitor.within(_RECORDING).until(is_recorded):
            message = delivery.finish(context, message, arrived=True)
    return _answer(to, message, prompt, look)


def _unanswered(message_id: str, state: MessageState, launch: LaunchRecord) -> Answer:
    answer = Answer(message_id, state, None, launch.activity, launch.dialog)
    return replace(answer, dialog_id=launch.dialog_id, options=options_of(launch))


def _is_blocked(look: Look | None) -> bool:
    return look is not None and look.seen.activity == "blocked"


def _note_mark(context: Context, message: MessageRecord, look: Look | None) -> None:
    """Store where the transcript ends, so that a repeat after a crash skips earlier turns."""
    if look and look.transcript:
        mark = look.reading.track.mark
        writer.change(context.journal, message, transcript=look.transcript, mark=mark)


def _agent(to: Input) -> Look:
    launch_id = to.launch.id
    if (look := delivery.await_agent(to)) is None:
        # These raise a better error if the launch has ended meanwhile, or a plugin is broken.
        find(to.context, input_of(to.context, launch_id).launch)
        raise BadInput(
            f"launch {launch_id} runs no known agent, so nothing was sent. Use `send`, or launch "
            f"it with --agent; {hint('agents')} lists them."
        )
    if not isinstance(look.agent, KeepsTranscript):
        raise Refused(f"the {look.name} plugin cannot read answers. Use `send` and `capture`.")
    return look


def _answer(to: Input, message: MessageRecord, prompt: Trail, look: Look) -> Answer:
    deadline = to.deadline
    recording, settling = deadline.regardless(_RECORDING), deadline.regardless(0)
    earlier, may_grow = None, getattr(look.agent, "answers_in_parts", False)
    for launch, now in to.monitor.sightings(RELAXED):
        answer = _unanswered(message.id, message.state, launch)
        if message.state != "delivered":
            return answer
        turns = prompt.turns(look, now.transcript if now else launch.transcript)
        turn, limit = turns[0] if turns else None, now and now.seen.limit
        # An agent that still works may yet retry after an error, or add to its answer.
        is_busy = launch.activity == "working" or bool(limit and limit.resumes)
        if is_busy or turn != earlier:
            earlier, settling = turn, deadline.regardless(look.patience_with(turn))
        has_stopped = not is_busy and bool(turn and ((turn.sure and not may_grow) or settling.over))
        has_stopped |= launch.stop_reason == "sleep"
        if turn and turn.state != "working" and (has_stopped or len(turns) > 1):
            said, error = (turn.answer or "", None) if turn.state == "done" else (None, turn.answer)
            if len(turns) == 1:
                note_seen(to.context.journal, launch)
            return replace(answer, answer=said, turn=turn.state, error=error)
        if launch.activity == "blocked":
            return replace(answer, turn="working")
        if limit and not is_busy and recording.over:  # only its screen tells of the limit
            return replace(answer, turn="failed", error=limit.text)
        if is_busy or launch.activity in ("starting", "unknown"):
            recording = deadline.regardless(_RECORDING)
        elif turn and turn.state != "working" and now:
            continue
        elif now and not turns and recording.over:
            cause = f"{look.plugin()} finds no answer in the agent's transcript"
            return replace(answer, error=cause)
        elif not now or recording.over:
            return replace(answer, turn="interrupted")
    raise TimedOut(
        f"message {message.id} was delivered, but its answer did not come in time. "
        f"The turn goes on: see {hint('wait', to.launch.id, '--until', 'idle,blocked')}."
    )
