"""What the core makes of a plugin's entries, for the plugins' own tests."""

from muxcore.agents.records import Track
from muxcore.model.usage import Meter


def track(agent, transcript, mark=None):
    return Track(str(transcript), mark, keep=1000).catch_up(agent)


def turns(agent, transcript, mark=None):
    """Each turn's prompt, state and answer."""
    return [turn[:3] for turn in track(agent, transcript, mark).fold.turns]


def verdict(agent, transcript, mark=None):
    return track(agent, transcript, mark).verdict(agent).verdict


def usage(agent, transcript):
    """With that of its subagents, and no estimate of a cost."""
    meter, names = Meter(), [str(transcript)]

    def count(entry):
        if not hasattr(entry, "transcript"):
            meter.add(entry, lambda _: None)
        elif entry.transcript not in names:
            names.append(entry.transcript)

    for name in names:
        Track(name).catch_up(agent, count=count)
    return meter.total.usage
