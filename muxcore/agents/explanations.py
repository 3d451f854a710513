"""Says why a launch has its activity, for `agents --explain`."""

import contextlib
import dataclasses
import re

from muxcore.agent_protocol import AgentProcess, Observes, ProgramStatus
from muxcore.agents.activity import Look, observe, screen_of
from muxcore.agents.detection import find
from muxcore.context import Context
from muxcore.errors import BackendError, BadPlugin, Refused
from muxcore.hints import hint
from muxcore.screen import Screen
from muxcore.terminal import escapes
from muxcore.values import Value


class Explanation(Value):
    """As JSON it is also a sample, which `muxcore.testing.agent_suite.sample` reads."""

    id: str
    agent: str | None
    activity: str | None
    sign: str  # the rule or the signs that gave the activity
    box: str = "hidden"
    takes_prompt: bool = False
    record: str | None = None
    title: str = ""
    cursor: tuple[int, ...] = ()
    rows: tuple[str, ...] = ()  # with their styles
    statuses: tuple[ProgramStatus, ...] = ()


def explain(context: Context, launch_id: str) -> Explanation:
    launch, look = observe(context, launch_id)
    if not launch.is_live:
        raise Refused(f"launch {launch.id} has ended. See {hint('capture', launch.id)}.")
    if look:
        seen, screen, statuses = look.seen, look.screen, tuple(look.process.statuses)
        about = (_sign(look), seen.box, seen.takes_prompt, look.reading.transcript)
        found = Explanation(launch.id, look.name, launch.activity, *about, statuses=statuses)
    else:
        sign, screen = "no plugin or manifest recognises its command", screen_of(context, launch)
        try:
            find(context, launch)
        except BadPlugin as error:
            sign = str(error)
        found = Explanation(launch.id, launch.agent, launch.activity, sign)
    if screen is None:
        return found
    rows = tuple(screen.styled.split("\n"))
    return dataclasses.replace(found, title=screen.title, cursor=screen.cursor, rows=rows)


def _sign(look: Look) -> str:
    if look.seen.activity == "unknown" and (look.fault or not look.seen.sign):
        return look.fault or f"{look.plugin()} knows none of these signs"
    if not (look.screen and isinstance(look.agent, Observes)):
        return f"{look.plugin()} reads no screen"
    own = look.agent.observe(look.process, look.screen)
    sign = own.sign or _least_evidence(look.agent, look.process, look.screen)
    if look.seen.activity == "limited" and look.seen.limit:
        return f"a limit ({look.seen.limit.text}); besides that, {sign}"
    if (own.activity, look.seen.activity) == ("idle", "working"):
        return f"its record has a subagent at work; besides that, {sign}"
    if (own.activity, look.seen.activity) == ("idle", "starting"):
        return f"it may yet act on its command's arguments; besides that, {sign}"
    return sign


def _least_evidence(agent: Observes, process: AgentProcess, screen: Screen) -> str:
    """For a plugin that names no sign: what is left once all that it does not need is hidden."""
    seen = agent.observe(process, screen)
    rows, needed = screen.styled.split("\n"), []

    def can_do_with(other: AgentProcess, shown: Screen) -> bool:
        with contextlib.suppress(BackendError):
            now = agent.observe(dataclasses.replace(other, screen=shown), shown)
            return (now.activity, now.box) == (seen.activity, seen.box)
        return False

    for number, text in enumerate(screen.rows):
        styles = "".join(re.findall(escapes.STYLE, rows[number]))  # they last into later rows
        fewer = [*rows[:number], styles, *rows[number + 1 :]]
        if can_do_with(process, without := dataclasses.replace(screen, styled="\n".join(fewer))):
            rows, screen = fewer, without
        else:
            needed.append(f"row {number + 1} ({' '.join(text.split())[:40]!r})")
    if not can_do_with(process, dataclasses.replace(screen, title="")):
        needed.append(f"the title ({screen.title!r})")
    if not can_do_with(dataclasses.replace(process, statuses=()), screen):
        needed.append("its OSC 7501 status")
    if not can_do_with(dataclasses.replace(process, turn=None, transcript=None), screen):
        needed.append("its record")
    return f"the plugin goes by {', '.join(needed) or 'its command or its own files'}"
