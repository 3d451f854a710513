"""One look at a launch's agent: its process, its screen, and what its plugin makes of them."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Sequence

from muxcore.agent_protocol import KeepsTranscript, Observation, Observes, Turn
from muxcore.agents.finding import Found, find
from muxcore.context import Context
from muxcore.errors import BackendError, BadInput
from muxcore.launches import panes
from muxcore.model.launches import LaunchRecord
from muxcore.plugins import agents
from muxcore.plugins.faults import blamed_on
from muxcore.protocol import ReadsScreen
from muxcore.screen import Screen

log = logging.getLogger(__name__)


class Look:
    """A fault of the plugin or of the backend gives `unknown`, and no transcript."""

    def __init__(self, context: Context, launch: LaunchRecord, found: Found) -> None:
        self._context = context
        self.name, self.agent, self.process = found.name, found.agent, found.process
        self.seen = Observation("unknown")
        self.screen: Screen | None = None
        self._fault: str | None = None
        try:
            self.screen = screen_of(context, launch)
            self.process = dataclasses.replace(self.process, screen=self.screen)
            if self.screen is None:
                self._fault = f"backend {launch.backend} cannot read a pane's screen"
            elif isinstance(self.agent, Observes) and not found.suspended:
                self.seen = self.agent.observe(self.process, self.screen)
        except BackendError as error:
            log.debug("launch %s cannot be observed: %s", launch.id, error)
            self._fault = str(error).rstrip(".")

    @functools.cached_property
    def transcript(self) -> str | None:
        with contextlib.suppress(BackendError):
            if isinstance(self.agent, KeepsTranscript):
                return self.agent.transcript(self.process)
        return None

    def turns(self, transcript: str | None, since: str | None) -> Sequence[Turn]:
        with contextlib.suppress(BackendError):
            if transcript and isinstance(self.agent, KeepsTranscript):
                return self.agent.turns(transcript, since)
        return ()

    def hindrance(self) -> str:
        """Why it takes no message now, and what to do about that."""
        ref = self.process.launch
        match self.seen:
            case Observation(activity="unknown"):
                cause = self._fault or f"{self.plugin()} does not recognise what it shows"
                return f"{cause}. Look at `muxcore capture {ref}`; `send --force` types regardless."
            case Observation(activity="blocked"):
                return (
                    f"it is at a dialog. See `muxcore status {ref}`, and answer with `keys`; "
                    "`send --force` types regardless, and can answer it."
                )
            case Observation(box="filled"):
                return f"its input box holds a draft. Look at `muxcore capture {ref}`."
        return f"it is {self.seen.activity}. Allow more time with --timeout."

    def plugin(self) -> str:
        """The plugin's name, with the versions that explain why it may be at a loss."""
        spec, version = agents.spec_of(self._context.plugins, self.name), ""
        with contextlib.suppress(BadInput), blamed_on(f"agent {self.name}"):
            version = spec.version()
        tested = f", tested with {spec.tested_with}" if spec.tested_with else ""
        return f"the {self.name} plugin (found version {version or 'unknown'}{tested})"


def look(context: Context, launch: LaunchRecord) -> Look | None:
    """None if the launch is running no known agent now."""
    found = find(context, launch)
    return found and Look(context, launch, found)


def screen_of(context: Context, launch: LaunchRecord) -> Screen | None:
    """None if its backend cannot tell."""
    try:
        backend, pane = panes.locate(context, launch)
    except BadInput:  # its backend has been uninstalled
        return None
    return backend.screen(pane) if isinstance(backend, ReadsScreen) else None
