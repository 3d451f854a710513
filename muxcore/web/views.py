"""The views. Each turns a request's query into a template and its values, and changes nothing."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from muxcore.errors import BackendError, BadInput, MuxcoreError, NotFound, Refused
from muxcore.web import readings
from muxcore.web.board import Board, Host
from muxcore.web.diffs import Place
from muxcore.web.items import Item, Sections
from muxcore.web.readings import Passage

_SHOWN = {"needs": 20, "working": 50, "runs": 5, "ended": 8}  # in the first view
_JOBS_SHOWN, _LONG_LIST = 25, 100  # of each run there; and in a list that has a page to itself
_FURTHEST_BACK = 2000  # pages
_WHILE_LIVE = 1.0  # seconds between looks at a conversation or a log, of which no event tells


class Visit(NamedTuple):
    board: Board
    query: Mapping[str, str]
    is_update: bool  # of a page that is open already

    def number(self, name: str, most: int = 1 << 60, least: int = 0) -> int:
        text = self.query.get(name, str(least))
        if not (re.fullmatch(r"-?[0-9]{1,19}", text) and least <= int(text) <= most):
            raise BadInput(f"the address has a wrong `{name}`. Go back to the first page.")
        return int(text)

    async def subject(self) -> tuple[Host, Item]:
        if not (ref := self.query.get("ref")):
            raise BadInput("the address names no agent or job. Give it a `ref`.")
        host = self.board.host(self.query.get("host"), ref)
        return host, await host.find(ref)


class Page(NamedTuple):
    template: str
    values: Mapping[str, object]
    pause: float = 5.0  # after which it is rendered again, even with no news
    live_query: Mapping[str, str] = {}  # what its updates are to be told


class Part(NamedTuple):
    """One page of a list."""

    items: Sequence[Item]
    total: int = 0
    page: int = 1
    has_more: bool = False

    @classmethod
    def of(cls, items: Sequence[Item], size: int, page: int = 1) -> "Part":
        return cls(
            items[size * (page - 1) : size * page], len(items), page, len(items) > size * page
        )


View = Callable[[Visit], Awaitable[Page]]


async def overview(visit: Visit) -> Page:
    sections = visit.board.sections()._asdict()
    parts = {name: Part.of(items, _SHOWN[name]) for name, items in sections.items()}
    if only := visit.query.get("only"):
        if only not in Sections._fields:
            raise BadInput("the address names no list that this page has.")
        size = _LONG_LIST if only == "ended" else _SHOWN[only]
        parts = dict.fromkeys(parts, Part(()))
        parts[only] = Part.of(sections[only], size, visit.number("page", least=1))
    jobs = {run.id: Part.of(run.jobs, _JOBS_SHOWN) for run in parts["runs"].items}
    if not visit.is_update:
        shown = (job for part in (parts["needs"], *jobs.values()) for job in part.items)
        await visit.board.await_reports(shown)
    is_empty = not any(sections.values())
    return Page("overview.html", {**parts, "only": only, "jobs": jobs, "is_empty": is_empty})


async def one(visit: Visit) -> Page:
    """An agent's or a job's conversation or output, or a run's jobs."""
    host, item = await visit.subject()
    if item.kind == "run":
        jobs = Part.of(item.jobs, _LONG_LIST, visit.number("page", least=1))
        if not visit.is_update:
            await visit.board.await_reports(jobs.items)
        return Page("run.html", {"item": item, "jobs": jobs})
    back = visit.number("back", _FURTHEST_BACK)
    offset = visit.number("at") if "at" in visit.query else None
    tab = "talk" if item.agent and visit.query.get("show") != "output" else "output"
    is_fixed = bool(back) or offset is not None  # only the newest page follows what is added
    passage, problem, source = None, None, tab
    try:
        if not (is_fixed and visit.is_update):
            if tab == "talk" and (passage := await _conversation(host, item, back)) is None:
                source = "output"
            passage = passage or await _output(host, item, back, offset)
    except MuxcoreError as error:
        problem = str(error)
    values = {"item": item, "tab": tab, "source": source, "passage": passage, "problem": problem}
    page = Page("item.html", {**values, "back": back, "offset": offset, "is_fixed": is_fixed})
    return page._replace(pause=_WHILE_LIVE) if item.is_live and not is_fixed else page


async def diff(visit: Visit) -> Page:
    host, item = await visit.subject()
    query, patch, problem = visit.query, None, None
    if not visit.is_update:  # a diff must not change while it is being read
        start = Place(query.get("file", ""), visit.number("line", least=-1), query.get("sign", ""))
        try:
            patch = await host.read(partial(readings.patch, item.ref, query.get("cursor"), start))
        except NotFound:  # a launch also has a branch in an ordinary checkout
            problem = f"{item.name} has no worktree of its own, so there is no diff to show."
        except MuxcoreError as error:
            problem = str(error)
    seen = query.get("seen", item.version)
    values = {"item": item, "tab": "diff", "patch": patch, "problem": problem}
    values |= {"is_first": "cursor" not in query, "is_outdated": seen != item.version}
    return Page("diff.html", values, live_query={"seen": seen})


async def confirm(visit: Visit) -> Page:
    _, item = await visit.subject()
    if (verb := visit.query.get("verb")) not in ("merge", "retry", "abort"):
        raise BadInput("the address names no action that this page has.")
    return Page("confirm.html", {"item": item, "verb": verb})


async def _conversation(host: Host, item: Item, back: int) -> Passage | None:
    """None if the agent has recorded nothing, so that its screen says more."""
    with contextlib.suppress(NotFound, Refused):
        passage = await host.read(partial(readings.conversation, item.ref, back))
        if passage.pieces or back or item.activity == "blocked":
            return passage
    return None


async def _output(host: Host, item: Item, back: int, offset: int | None) -> Passage:
    if not item.launches:
        return Passage(())
    launch = item.launches[-1]
    if offset is not None:
        return await host.read(partial(readings.log_from, launch, offset))
    if item.activity and not back:  # an agent redraws its screen, which says more than its log
        with contextlib.suppress(BackendError):
            return await host.read(partial(readings.screen, launch))
    return await host.read(partial(readings.log, launch, back))
