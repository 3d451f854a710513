"""Photographs the web page, with Claude Code on the tests' mock model. `make picture` runs it.

It saves three views side by side in the file that it is given. With a folder too, it saves every
view there, for a phone and a desktop, in both themes.
"""

import base64
import itertools
import sys
from pathlib import Path
from typing import Any

from support.agent_stage import Stage
from support.offline import offline_model
from support.plans import commit, repository, toml
from support.web import DESKTOP, PHONE, Server, chromium

import muxcore
from muxcore.testing import Sandbox
from muxcore.testing.mock_model import Run, Say, Write

CART = '''\
from decimal import Decimal


def total(items):
    """The price of a cart."""
    return sum(item.price for item in items)


def is_empty(items):
    return not items
'''
DISCOUNTED = CART.replace("(items):", "(items, discount=0):", 1).replace(
    "    return sum(item.price for item in items)\n",
    """\
    if not 0 <= discount <= 100:
        raise ValueError("not a percentage")
    gross = sum(item.price for item in items)
    # Round once, so that cents add up.
    return round(gross * (100 - discount) / 100, 2)
""",
)
TEST = "from cart import total\n\n\ndef test_empty():\n    assert total([], discount=10) == 0\n"
FRAME = """
<body style="margin: 0; padding: 24px; display: flex; gap: 24px; background: #dfe5e3">
<style>img { width: 390px; border-radius: 18px; box-shadow: 0 4px 18px #0003 }</style>
"""


def set_scene(stage: Any) -> dict[str, str]:
    """Returns the address of each view."""
    stage.configure()
    commit(repository(stage.work), "Add a cart", **{"cart.py": CART})
    stage.sandbox.write(".gitconfig", "[user]\nname = Ann\nemail = ann@example.invalid\n")
    trees = stage.work.with_name("work.worktrees")
    stage.model.script(
        Write(f"{trees}/fix/typos/NOTES.md", "Prices are in cents.\n"),
        Say("Fixed the typos in the notes."),
        Run("rm cart.py"),
        Write(f"{trees}/fix/discounts/cart.py", DISCOUNTED),
        Write(f"{trees}/fix/discounts/test_cart.py", TEST),
        Say("A cart now takes a discount, and rounds once. I added a test."),
        Say("Should tax apply before or after shipping?"),
    )
    step = {"name": "fix", "agent": "claude", "permissions": "edit", "allow": ["rm cart.py"]}
    jobs = [
        {"name": name, "worktree": f"fix/{name}", "step": [step | {"prompt": prompt}], **keys}
        for name, prompt, keys in [
            ("typos", "Fix the typos", {"merge": "main"}),
            ("discounts", "Add discounts to the cart", {}),
            ("tax", "Add sales tax", {}),
        ]
    ]
    (plan := stage.work / "night.toml").write_text(f"job = {toml(jobs)}")
    run = muxcore.run(plan)
    muxcore.launch(["tail", "-f", "cart.py"], name="server", cwd=stage.work)
    agent = muxcore.launch(stage.program.COMMAND, name="upgrade", cwd=stage.work)
    stage.model.script(
        Say("Three packages are out of date. Only Django has a new major version."),
        Run("pip install -U django", preface="I will upgrade it, and then run the tests."),
    )
    agent.ask("Which packages are out of date?", timeout=120)
    agent.ask("Upgrade Django", timeout=120)
    return {
        "overview": "/",
        "agent": f"/view?ref={agent.id}",
        "diff": f"/diff?ref={run.id}:discounts",
        "job": f"/view?ref={run.id}:tax",
        "confirm": f"/confirm?ref={run.id}:discounts&verb=merge",
    }


def photograph(browser: Any, server: Any, path: str, size: object, theme: str) -> bytes:
    with browser.new_page(viewport=size, color_scheme=theme, device_scale_factor=2) as page:
        page.goto(f"{server.origin}{path}{'&' if '?' in path else '?'}token={server.token}")
        return bytes(page.screenshot())


def side_by_side(browser: Any, pictures: list[bytes], file: str) -> None:
    images = (f"<img src=data:image/png;base64,{base64.b64encode(p).decode()} >" for p in pictures)
    size = {"width": 24 + 414 * len(pictures), "height": 892}
    with browser.new_page(viewport=size) as page:
        page.set_content(FRAME + "".join(images))
        page.screenshot(path=file)


if __name__ == "__main__":
    file, *folders = (Path(word).absolute() for word in sys.argv[1:])
    with Sandbox() as sandbox, offline_model(sandbox) as model:
        views = set_scene(Stage(sandbox, model, "claude"))
        with Server() as server, chromium() as browser:
            chosen = {"overview": "light", "agent": "dark", "diff": "light"}.items()
            shots = [photograph(browser, server, views[v], PHONE, theme) for v, theme in chosen]
            side_by_side(browser, shots, str(file))
            cases = itertools.product(folders, views, (PHONE, DESKTOP), ("light", "dark"))
            for folder, view, size, theme in cases:
                shot = photograph(browser, server, views[view], size, theme)
                (folder / f"{view}-{size['width']}-{theme}.png").write_bytes(shot)
