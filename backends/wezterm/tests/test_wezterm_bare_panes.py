"""Panes that version 0.1 of the plugin opened have no relay, and journals still name them."""

import os

import pytest

import muxcore
from muxcore.testing import wait_until
from muxcore.toolkit import ProcessId, first_process_on


@pytest.fixture
def backend(wezterm):
    wezterm.start()
    return muxcore.load_backend("wezterm")


def bare_pane(wezterm, *program, domain="local"):
    """A pane, and its handle as version 0.1 stored it."""
    number, file = wezterm.window(program=program, domain=domain), os.stat(wezterm.socket)
    details = {"socket": wezterm.socket}
    if tty := wezterm.panes()[number]["tty_name"]:
        details["shell"] = str(first_process_on(tty))
    return muxcore.Pane(str(number), f"{file.st_ino}/{file.st_mtime_ns}", details)


def test_it_is_read_typed_at_and_closed(wezterm, backend):
    pane = bare_pane(wezterm, "bash")
    wait_until(lambda: backend.current_command(pane).idle_shell, "the prompt")
    backend.enter_line(pane, r"seq 99; printf 'Name? \033[?25l'; cat")
    wait_until(lambda: not backend.screen(pane).cursor_visible, "the question")
    screen = backend.screen(pane)
    assert (screen.rows[-1], screen.cursor) == ("Name?", (23, 6))
    backend.send_keys(pane, "Ada")
    wait_until(lambda: backend.capture(pane).endswith("\n99\nName? Ada\n"), "the answer")
    assert "\n1\n2\n" in backend.capture(pane)
    assert backend.exists(pane) and backend.is_viewed(pane)

    backend.close(pane)
    assert not backend.exists(pane) and int(pane.id) not in wezterm.panes()
    wait_until(lambda: not ProcessId.parse(pane.details["shell"]).find(), "the shell to end")
    with pytest.raises(muxcore.PaneGone):
        backend.capture(pane)
    backend.close(pane)


def test_one_that_another_server_holds_is_read_and_closed(wezterm):
    wezterm.start_with_remote_domain()
    backend = muxcore.load_backend("wezterm")
    pane = bare_pane(wezterm, "sh", "-c", "echo far away; cat", domain="far")
    assert backend.current_command(pane) is None
    assert backend.capture(pane).endswith("\n")
    backend.close(pane)
    wait_until(lambda: not backend.exists(pane), "the other server to close the pane")


def test_its_handle_is_not_mistaken_on_a_restarted_server(wezterm, backend, sandbox):
    old = bare_pane(wezterm, "cat")
    sandbox.end_processes()
    wezterm.start()
    new = bare_pane(wezterm, "cat")
    backend.close(old)
    assert (new.id, backend.exists(old), backend.exists(new)) == (old.id, False, True)


def test_only_its_own_wezterm_can_show_it(wezterm, backend):
    pane = bare_pane(wezterm, "cat")
    with pytest.raises(muxcore.BackendError, match="muxcore capture"):
        backend.attach(pane)
    wezterm.enter(int(wezterm.ask("split-pane", "--pane-id", pane.id, "--right", "--", "cat")))
    backend.attach(pane)
    assert wezterm.panes()[int(pane.id)]["is_active"]
