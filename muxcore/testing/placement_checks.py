"""Checks of where a pane opens. They call `split` from inside another pane, as a person would."""

import contextlib
import math
import re
from collections.abc import Iterator

import pytest

from muxcore.errors import BackendError
from muxcore.protocol import Attaches, Pane, Place, ReportsViewers
from muxcore.testing.conditions import wait_until
from muxcore.testing.report import rule
from muxcore.testing.rig import Recorder, Rig
from muxcore.testing.viewer import Viewer

_REPORT_FOCUS, _FOCUS_LOST = "\x1b[?1004h", "\x1b[O"


def require_place(rig: Rig, place: Place) -> None:
    rig.properties.append(("muxcore_capability", "places"))
    if place not in rig.spec.places:
        pytest.skip(f"{rig.name} declares no such place")


@contextlib.contextmanager
def watching(rig: Rig, caller: Recorder) -> Iterator[Viewer | None]:
    """Someone who is attached to the pane, if the backend can attach."""
    if not isinstance(rig.backend, Attaches):
        yield None
        return
    with Viewer(rig, caller.pane) as viewer:
        viewer.type_until_heard(caller)
        yield viewer


def is_on_show(rig: Rig, caller: Recorder) -> bool:
    return not isinstance(rig.backend, ReportsViewers) or rig.backend.is_viewed(caller.pane)


def was_split(pane: Recorder, before: tuple[int, int]) -> bool:
    """A tab bar or a border may take a little of it without that."""
    return math.prod(pane.size()) < 0.8 * math.prod(before)


def assert_leaves_the_caller_whole(rig: Rig, **options: str) -> None:
    caller = rig.recorder()
    before = caller.size()
    assert caller.split(**options).echo("hello") == "hello"
    assert not was_split(caller, before), "the caller's pane was split"


class PlacementChecks:
    def shown_title(self, pane: Pane) -> str:
        """Override this to give the title that the multiplexer shows for the pane."""
        pytest.skip("the suite does not define shown_title")

    @rule("Focus")
    @pytest.mark.parametrize("place", [None, "split", "window"], ids=str)
    def test_split_leaves_the_focus(self, rig: Rig, place: Place | None) -> None:
        """`split` must leave the focus where it is, or a person's typing goes to the new shell."""
        if place:
            require_place(rig, place)
        caller = rig.recorder(_REPORT_FOCUS)
        with watching(rig, caller) as viewer:
            if place == "split" and not is_on_show(rig, caller):
                pytest.skip("the caller's pane is on nobody's screen")
            opened = caller.split(place=place)
            if viewer:
                viewer.type("j")
                wait_until(lambda: "j" in caller.received() + opened.received(), "a key to arrive")
                assert "j" not in opened.received(), "the new pane took the focus, and got a key"
            reports = re.findall(r"\x1b\[[IO]", caller.take())
        assert reports[-1:] != [_FOCUS_LOST], "the new pane took the focus, as the terminal reports"

    @rule("Placement")
    def test_place_split_opens_beside_the_caller(self, rig: Rig) -> None:
        """With `place="split"`, the new pane must share the room of a caller that is on show."""
        require_place(rig, "split")
        caller = rig.recorder()
        # Attach only if need be: a relay's viewer sets the pane's size.
        with contextlib.nullcontext() if is_on_show(rig, caller) else watching(rig, caller):
            if not is_on_show(rig, caller):
                pytest.skip("the caller's pane is on nobody's screen")
            before = caller.size()
            caller.split(place="split")
            wait_until(lambda: was_split(caller, before), "the caller's pane to give up some room")

    @rule("Placement")
    def test_place_split_needs_a_pane_to_split(self, rig: Rig) -> None:
        """With `place="split"` and a caller who is in no pane, `split` must raise BackendError."""
        require_place(rig, "split")
        if rig.spec.inside():
            pytest.skip(f"the caller is inside {rig.name}")
        with pytest.raises(BackendError):
            rig.shell(place="split")

    @rule("Placement")
    @pytest.mark.parametrize("place", ["window", "background"])
    def test_place_elsewhere_leaves_the_caller_whole(self, rig: Rig, place: Place) -> None:
        """With `place="window"` or `"background"`, the caller's pane must keep its size."""
        require_place(rig, place)
        assert_leaves_the_caller_whole(rig, place=place)

    @rule("Placement")
    def test_session_is_made_on_demand(self, rig: Rig) -> None:
        """With `session`, the pane must open there, whether or not that session exists yet."""
        require_place(rig, "window")  # a backend with no windows has no sessions either
        assert_leaves_the_caller_whole(rig, session="kit-1")
        assert rig.recorder(session="kit-1").echo("again") == "again"

    @rule("Placement")
    def test_default_place_leaves_room(self, rig: Rig) -> None:
        """With no `place`, a pane must be split only while both halves stay at least 80x20."""
        require_place(rig, "split")
        caller = rig.recorder()
        whole = caller.size()
        for _ in range(3):
            opened = caller.split()
            if was_split(caller, whole):
                sizes = [caller.size(), opened.size()]
                roomy = all(columns >= 80 and rows >= 20 for columns, rows in sizes)
                assert roomy, f"a split left too little room: {sizes}"

    @rule("Titles")
    def test_title_is_only_text(self, rig: Rig) -> None:
        """`request.title` may hold anything. It must never be run or typed, or fail the split."""
        harm = rig.sandbox.home / "title-ran"
        command = f"touch {harm}"
        recorder = rig.recorder(title=f"--x '\"; $({command}) #({command}) \x1b[6n\a\n{command}\n")
        assert recorder.take() == "", "the title was typed into the pane"
        assert not harm.exists(), "the title was run as a command"

    @rule("Titles")
    def test_title_is_shown(self, rig: Rig) -> None:
        """The multiplexer must show `request.title` for the pane, as it was given."""
        title = "-fix #{it} é;"
        pane = rig.recorder(title=title).pane
        assert self.shown_title(pane) == title, "another title is shown"
