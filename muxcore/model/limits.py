"""What becomes of a job whose agent meets a usage limit. Pure decisions; times are wall times."""

from collections.abc import Iterable
from datetime import datetime

from muxcore.entries import Limit
from muxcore.model.options import spell
from muxcore.model.plans import Step
from muxcore.model.records import JobRecord

_MARGIN = 1.0  # seconds after a reset, as clocks differ
_SHORTEST, _LONGEST = 15.0, 900.0  # the wait between two tries, with no reset time
_NEXT_CHECK = 30.0  # while another job finds out whether the limit is over


def waiting(job: JobRecord, agent: str, limit: Limit, now: float, has_spent: bool) -> JobRecord:
    """With no reset time, each wait is as long as all the earlier ones together."""
    since = job.limited_since
    if since is None or has_spent:
        since = min(now, limit.time or now)
    until = None if limit.resumes else now + min(max(now - since, _SHORTEST), _LONGEST)
    if limit.until and (limit.resumes or limit.until > now):
        until = limit.until + _MARGIN
    return job._replace(limited_agent=agent, limited_until=until, limited_since=since)


def is_too_long(job: JobRecord, step: Step, now: float) -> bool:
    return (job.limited_until or now) - (job.limited_since or now) > step.max_wait


def lifted(job: JobRecord) -> JobRecord:
    return job._replace(limited_agent=None, limited_until=None, limited_since=None)


def held_until(agent: str | None, limited: Iterable[JobRecord], now: float) -> float | None:
    """When to ask again whether a step of this agent may start. None if it may start now.

    After the wait, one job goes first. The others stay back until the model has answered it.
    """
    times = [
        max(job.limited_until or 0, now + _NEXT_CHECK if job.in_flight else 0)
        for job in limited
        if job.limited_agent == agent
    ]
    return until if (until := max(times, default=0)) > now else None


def reason(agent: str, until: float | None, now: float) -> str:
    when = f" until {spell_time(until, now)}" if until and until > now else ""
    return f"waiting{when} for a usage limit or an outage of {agent} to end"


def too_long(job: JobRecord, step: Step, limit: Limit, now: float) -> str:
    """The cause of a parking, worded to follow "the step"."""
    when = f" until {spell_time(limit.until, now)}" if limit.until and limit.until > now else ""
    words = f': "{limit.text}"' if limit.text else ""
    return f"met a limit that lasts{when} beyond its max_wait of {spell(step.max_wait)}{words}"


def spell_time(moment: float, now: float) -> str:
    local = datetime.fromtimestamp(min(moment, 1e11)).astimezone()
    return local.strftime("%H:%M:%S %Z" if moment - now < 20 * 3600 else "%Y-%m-%d %H:%M %Z")
