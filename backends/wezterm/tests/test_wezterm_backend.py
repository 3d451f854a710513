"""What the conformance kit cannot know about WezTerm: placement, focus, servers, remote panes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import muxcore
from muxcore.testing import wait_until
from muxcore.testing.rig import raises_gone
from muxcore.toolkit import LAUNCH_VARIABLE, runtime_dir


@pytest.fixture
def backend(wezterm):
    return muxcore.load_backend("wezterm")


@pytest.fixture
def own(wezterm):
    wezterm.start()
    return wezterm


def split(backend, title="title", cwd="/", **where):
    return backend.split(muxcore.SplitRequest(cwd, {}, title, time.monotonic() + 60, **where))


def launch(script, **options):
    return muxcore.launch(["sh", "-c", script], backend="wezterm", **options)


def in_background(pane):
    return pane.details["wezterm"] == str(runtime_dir() / "wezterm.sock")


def background_server():
    return psutil.Process(int((runtime_dir() / "wezterm.pid").read_text()))


def intercept(sandbox, lines=""):
    """Put a script before `wezterm` that notes each call in ~/calls, and may answer for it."""
    program = shutil.which("wezterm")
    if program.startswith(str(sandbox.home)):
        program = shutil.move(program, f"{program}-behind")
    sandbox.script("wezterm", f'echo "$*" >> ~/calls\n{lines}\nexec {program} "$@"')


def focus_calls(sandbox):
    calls = [line.partition("--no-auto-start ")[2] for line in sandbox.read("calls").splitlines()]
    return [call for call in calls if call.startswith("activate")]


def test_it_is_listed_with_its_capabilities(wezterm):
    [report] = [report for report in muxcore.backends() if report.name == "wezterm"]
    assert (report.usable, report.inside) == (True, False)
    assert {"current_command", "capture", "attach"} <= set(report.capabilities)
    assert report.version and "wezterm" not in report.version


def test_the_entry_point_imports_no_more_of_the_plugin():
    code = "import sys, muxcore_wezterm; print([m for m in sys.modules if 'wezterm' in m])"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert loaded == "['muxcore_wezterm']\n"


@pytest.mark.parametrize("where", ["inside", "outside"])
def test_a_log_outlives_a_pane_that_is_closed_in_wezterm(own, backend, where):
    if where == "inside":
        own.enter(own.window(200, 50))
    started = launch("seq 5000")
    started.wait(timeout=60)
    pane = started.pane_handle()
    own.ask("kill-pane", "--pane-id", pane.id, socket=pane.details["wezterm"])
    wait_until(lambda: not backend.exists(pane), "the pane to close")
    text, is_complete = started.logs()
    assert text.split() == [str(number) for number in range(1, 5001)] and is_complete


def test_it_is_the_default_inside_wezterm(own):
    own.enter(own.window())
    started = muxcore.launch(["cat"])
    assert started.status().backend == "wezterm"
    assert int(started.pane_handle().id) in own.panes()


@pytest.mark.parametrize(("size", "new_size"), [((200, 50), (100, 50)), ((80, 41), (80, 20))])
def test_a_pane_opens_beside_the_caller(own, backend, size, new_size):
    caller = own.enter(own.window(*size))
    own.window()
    pane = split(backend)
    panes = own.panes()
    opened = panes[int(pane.id)]
    assert opened["tab_id"] == panes[caller]["tab_id"]
    assert (opened["size"]["cols"], opened["size"]["rows"]) == new_size
    assert panes[caller]["is_active"] and backend.is_viewed(pane)


def test_eight_panes_leave_none_under_80x20(own, backend):
    caller = own.enter(own.window(200, 50))
    opened = [int(split(backend, f"job-{number}").id) for number in range(8)]
    panes = own.panes()
    assert all(p["size"]["cols"] >= 80 and p["size"]["rows"] >= 20 for p in panes.values())
    assert sum(p["tab_id"] == panes[caller]["tab_id"] for p in panes.values()) == 3
    assert panes[caller]["is_active"] and panes[opened[-1]]["tab_title"] == "job-7"


def test_a_split_pane_has_its_title(own, backend, sandbox):
    sandbox.use_shell("bash", "PS1='$ '")
    own.enter(own.window(200, 50))
    pane = split(backend, "verify é")
    wait_until(lambda: own.panes()[int(pane.id)]["title"] == "verify é", "the title")


def test_places_and_workspaces(own, backend):
    with pytest.raises(muxcore.BackendError, match="none to split"):
        split(backend, place="split")
    caller = own.enter(own.window(200, 30))
    assert in_background(split(backend, place="background"))
    wishes = [{"place": "window"}, {}, {"place": "split"}, {"session": "-s"}, {"session": "-s"}]
    tab, beside, forced, first, second = (int(split(backend, **wish).id) for wish in wishes)
    panes = own.panes()
    tabs = [panes[number]["tab_id"] for number in (caller, beside, forced, tab)]
    assert tabs[0] == tabs[1] == tabs[2] != tabs[3]
    assert [number for number, p in sorted(panes.items()) if p["workspace"] == "-s"] == [
        first,
        second,
    ]
    assert panes[first]["window_id"] == panes[second]["window_id"]


def test_focus_stays_with_the_callers_neighbour_through_parallel_splits(own, backend):
    caller = own.enter(own.window(700, 90))
    neighbour = int(own.ask("split-pane", "--pane-id", caller, "--right", "--", "cat"))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(split, [backend] * 3))
    assert [number for number, pane in own.panes().items() if pane["is_active"]] == [neighbour]


@pytest.mark.parametrize("why", ["small", "zoomed"])
def test_with_no_room_a_tab_opens_behind_the_callers(own, backend, sandbox, why):
    caller = own.enter(own.window(160, 40) if why == "small" else own.window(200, 50))
    if why == "zoomed":
        own.ask("split-pane", "--pane-id", caller, "--right", "--", "cat")
        own.ask("activate-pane", "--pane-id", caller)
        own.ask("zoom-pane", "--pane-id", caller)
    intercept(sandbox)
    pane = split(backend, title="-x 'é'\x1b\n")
    panes = own.panes()
    opened, callers = panes[int(pane.id)], panes[caller]
    assert opened["window_id"] == callers["window_id"] and opened["tab_id"] != callers["tab_id"]
    assert opened["tab_title"] == "-x 'é'"
    assert callers["is_zoomed"] == (why == "zoomed")
    assert focus_calls(sandbox) == [f"activate-tab --tab-id {callers['tab_id']}"]


@pytest.mark.parametrize("rows", [24, 50], ids=["tab", "split"])
def test_a_person_in_another_tab_stays_there(own, backend, sandbox, rows):
    caller = own.enter(own.window(rows=rows))
    watched = int(own.ask("spawn", "--window-id", own.panes()[caller]["window_id"], "--", "cat"))
    # A stand-in for the people, since only a GUI makes a client with focus.
    clients = [
        {"idle_time": {"secs": idle, "nanos": 0}, "focused_pane_id": pane}
        for idle, pane in [(9, caller), (0, None), (1, own.window()), (2, watched)]
    ]
    intercept(sandbox, f"case $* in *list-clients*) echo '{json.dumps(clients)}'; exit; esac")
    split(backend)
    assert focus_calls(sandbox)[-1] == f"activate-tab --tab-id {own.panes()[watched]['tab_id']}"


@pytest.mark.parametrize("stale", ["pane", "server", "socket", "number"])
def test_stale_variables_lead_to_the_background(own, backend, sandbox, stale):
    own.window()
    caller = own.enter(own.window())
    if stale == "pane":
        own.ask("kill-pane", "--pane-id", caller)
    elif stale == "server":
        sandbox.end_processes()
    elif stale == "socket":
        os.unlink(own.socket)
    else:
        own.enter("%1")
    pane = split(backend)
    assert in_background(pane) and backend.exists(pane) and not backend.is_viewed(pane)


def test_a_handle_is_not_mistaken_on_a_restarted_server(backend, sandbox):
    old = split(backend)
    sandbox.end_processes()
    new = split(backend)
    assert new.id == old.id
    backend.close(old)
    assert (backend.exists(old), backend.exists(new)) == (False, True)


def test_a_background_pane_is_roomy_and_has_the_callers_environment(backend, sandbox):
    split(backend)
    sandbox.write(".wezterm.lua", "error('the user has broken this file')")
    os.environ.update(SSH_AUTH_SOCK=f"{sandbox.home}/agent", TMUX="outer", LATE="yes")
    script = 'echo "$(stty size) $SSH_AUTH_SOCK $LATE $SHELL [$TMUX$WEZTERM_CONFIG_FILE]" > ~/seen'
    launch(script).wait(timeout=60)
    assert sandbox.read("seen") == f"50 200 {sandbox.home}/agent yes {os.environ['SHELL']} []\n"


def test_server_and_shell_do_not_belong_to_the_launch_that_started_them(backend, sandbox):
    os.environ[LAUNCH_VARIABLE] = "outer"
    sandbox.use_shell("bash", f'echo "[${LAUNCH_VARIABLE}]" > ~/seen')
    split(backend)
    assert wait_until(lambda: sandbox.read("seen"), "the shell to start") == "[]\n"
    assert LAUNCH_VARIABLE not in background_server().environ()
    assert background_server() not in psutil.Process().children(recursive=True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_directory_whose_name_is_not_utf8(backend, sandbox):
    (cwd := sandbox.home / os.fsdecode(b"\xff $x")).mkdir()
    sandbox.use_shell("bash", "pwd -P > ~/seen")
    split(backend, cwd=str(cwd))
    assert wait_until(lambda: sandbox.read("seen"), "the shell to start") == f"{cwd}\n"


def test_keys_are_in_the_terminal_on_return_though_wezterm_is_stalled(backend, sandbox):
    started = launch("stty raw; : > ~/ready; exec cat > ~/got")
    wait_until((sandbox.home / "ready").exists, "the program")
    background_server().suspend()
    backend.send_keys(started.pane_handle(), os.fsdecode(b"\xff\n."), paste=True)
    wait_until(lambda: sandbox.read("got").endswith("."), "the keys")
    assert (sandbox.home / "got").read_bytes() == b"\xff\n."


def test_an_idle_shell_is_reported_without_running_a_program(backend, sandbox):
    pane = split(backend)
    wait_until(lambda: backend.current_command(pane).idle_shell, "the prompt")
    intercept(sandbox)
    assert backend.current_command(pane) == muxcore.CurrentCommand("bash", idle_shell=True)
    assert sandbox.read("calls") == ""


def test_a_pane_that_another_server_holds_has_the_gate_and_a_log(wezterm, backend, sandbox):
    wezterm.start_with_remote_domain()
    wezterm.enter(wezterm.window(200, 50, domain="far"))
    started = launch("echo started")
    status, pane = started.wait(timeout=60), started.pane_handle()
    assert wezterm.panes()[int(pane.id)]["tty_name"] is None
    assert (status.exit_code, tuple(started.logs())) == (0, ("started\n", True))
    wait_until(lambda: backend.current_command(pane).idle_shell, "the prompt")
    backend.close(pane)
    wait_until(lambda: int(pane.id) not in wezterm.panes(), "the other server to close the pane")


def test_a_pane_whose_program_ends_at_once_fails_the_launch_early(own, backend, sandbox):
    own.enter(own.window())
    # A stand-in for a pane on another machine, which has no muxcore to run.
    intercept(sandbox, 'case $* in *" spawn "*) echo 99; exit; esac')
    with pytest.raises(muxcore.LaunchFailed, match="pane 99 did not start"):
        launch("true", timeout=600)


def test_close_removes_a_pane_that_wezterm_would_hold(wezterm, backend):
    wezterm.start(settings='exit_behavior = "Hold",')
    wezterm.enter(wezterm.window())
    pane = split(backend)
    backend.close(pane)
    wait_until(lambda: int(pane.id) not in wezterm.panes(), "the pane to go")


def test_a_pane_closed_in_wezterm_is_gone_though_its_shell_resists(own, backend, sandbox):
    sandbox.use_shell("bash", "trap '' HUP; : > ~/holding; sleep 600")
    own.enter(own.window())
    pane = split(backend)
    wait_until((sandbox.home / "holding").exists, "the start-up file")
    own.ask("kill-pane", "--pane-id", pane.id)
    wait_until(lambda: raises_gone(lambda: backend.current_command(pane)), "PaneGone")


def test_a_shell_that_exits_at_start_leaves_its_last_words(wezterm, sandbox):
    sandbox.use_shell("bash", "echo out of luck; exit 3")
    with pytest.raises(muxcore.LaunchFailed, match="out of luck"):
        launch("true")


def test_a_launch_is_lost_with_a_shell_that_passes_no_hang_up_on(backend, sandbox):
    sandbox.use_shell("dash")
    started = launch("exec sleep 300")
    backend.close(started.pane_handle())
    assert started.wait(timeout=60).state == "lost"


def test_a_stuck_server_fails_the_launch(backend):
    split(backend)
    background_server().send_signal(signal.SIGSTOP)
    with pytest.raises(muxcore.LaunchFailed, match="did not answer in time"):
        launch("true", timeout=1)


def test_a_server_that_cannot_start_is_quoted(wezterm, sandbox):
    # A stand-in for the fault.
    complaint = "00:00:00.000  ERROR  wezterm_mux_server > out of luck"
    sandbox.script("wezterm-mux-server", f"echo '{complaint}' >&2; exit 1")
    with pytest.raises(muxcore.LaunchFailed, match="wezterm-mux-server: out of luck"):
        launch("true")


def test_a_server_that_has_lost_its_socket_is_named(backend):
    split(backend)
    (runtime_dir() / "wezterm.sock").unlink()
    with pytest.raises(muxcore.LaunchFailed, match=r"wezterm\.pid still runs|did not answer"):
        launch("true", timeout=3)


def test_attach_inside_wezterm_moves_the_focus(own, backend):
    own.enter(own.window())
    pane = split(backend)
    backend.attach(pane)
    assert own.panes()[int(pane.id)]["is_active"]


def test_attach_needs_a_terminal(wezterm):
    argv = [sys.executable, "-m", "muxcore", "attach", launch("cat").id]
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 2 and "attach needs a terminal" in done.stderr
