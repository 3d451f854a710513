"""What the web page's script adds, in a real browser and with a stand-in for the agent."""

import http.server
import threading

from playwright.sync_api import expect
from support.asking import asker
from support.web import PHONE, Server, chromium

from muxcore.testing import wait_until

__all__ = ["asker"]

# It taps in the very moment in which the button appears.
TAP_AT_ONCE = """() => new MutationObserver((_, observer) => {
    const button = document.querySelector("button[value=Yes]");
    if (!button) return;
    observer.disconnect();
    button.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
    button.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, detail: 1 }));
    button.dispatchEvent(new PointerEvent("pointerup", { bubbles: true }));
}).observe(document.body, { childList: true, subtree: true })"""


def test_updates_spare_a_draft_and_a_finger_and_a_stale_page_catches_up(asker):
    with Server() as server, chromium() as browser, browser.new_page(viewport=PHONE) as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.address)
        page.set_content(f'<a href="{server.origin}/view?ref={asker.launch.id}">Link</a>')
        page.get_by_role("link").click()
        box = page.get_by_label("Message")
        box.press_sequentially("Half a")
        page.evaluate(TAP_AT_ONCE)
        asker.open("make")
        expect(page.get_by_role("button", name="No", exact=True)).to_be_enabled()
        page.keyboard.type(" thought")
        expect(box).to_have_value("Half a thought")

        server.process.kill()
        expect(page.get_by_role("alert")).to_contain_text("stale")
        page.get_by_role("button", name="No", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("No reply came")
        page.get_by_text("in your own words").click()
        page.get_by_label("Your answer").fill("Typed")
        asker.open("deploy")
        with server.restarted():
            expect(page.get_by_text("Run deploy?")).to_be_visible()
            expect(page.get_by_role("alert")).to_be_hidden()
            expect(page.locator(".gone").get_by_label("Your answer")).to_have_value("Typed")
            expect(box).to_have_value("Half a thought")
            page.get_by_role("button", name="Blue").dblclick()
            expect(page.get_by_role("status")).to_contain_text("Answered")
        assert wait_until(lambda: asker.answers, "the answer") == [(2, "Blue")]
        assert not faults


def test_a_message_whose_reply_was_lost_is_sent_once_even_after_a_reload(harness):
    def lose_the_reply(route):
        route.fetch()
        route.abort()

    editor = harness.editor()
    with Server() as server, chromium() as browser, browser.new_page(viewport=PHONE) as page:
        page.goto(f"{server.origin}/view?ref={editor.id}&token={server.token}")
        box = page.get_by_label("Message")
        box.fill("Once")
        page.route("**/do", lose_the_reply, times=1)
        box.press("Control+Enter")
        expect(page.get_by_role("status")).to_contain_text("No reply came")
        page.reload()
        for text in (None, "Twice", "Twice"):
            if text:
                box.fill(text)
            page.get_by_role("button", name="Send").click()
            expect(box).to_have_value("")
        assert harness.await_log(3) == ["Once", "Twice", "Twice"]


def test_another_port_of_the_host_gets_no_cookie(sandbox):
    cookies = []

    class Neighbour(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers["cookie"])
            self.send_error(404)

    neighbour = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Neighbour)
    threading.Thread(target=neighbour.serve_forever, daemon=True).start()
    with neighbour, Server() as server, chromium() as browser, browser.new_page() as page:
        page.goto(server.address)
        inside = page.url
        for path in ("/", "/view", "/do"):
            page.goto(f"http://127.0.0.1:{neighbour.server_port}{path}")
        neighbour.shutdown()
        assert len(cookies) >= 3 and not any(cookies)
        page.evaluate("address => setTimeout(() => location.assign(address))", server.origin)
        expect(page.get_by_text("Nothing is running yet")).to_be_visible()
        assert page.url == inside
