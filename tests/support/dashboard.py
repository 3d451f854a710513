"""Drives the dashboard with Textual's pilot."""

import asyncio
import time

from support.harness import PATIENCE

import muxcore
from muxcore.watch.app import Dashboard


class Person:
    def __init__(self, pilot):
        self.app, self.press = pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def rows(self):
        return [(row.name.strip(), row.state) for row in self.app.listing.shown]

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.05)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def select(self, name, state):
        await self.until(lambda: (name, state) in self.rows)
        await self.press("t", *["down"] * self.rows.index((name, state)))


def watch(act, clients=None, size=(80, 24)):
    async def main():
        app = Dashboard(clients or [muxcore.Client()])
        async with app.run_test(size=size) as pilot:
            await act(Person(pilot))

    asyncio.run(main())
