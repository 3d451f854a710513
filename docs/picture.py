"""Runs a plan on a real terminal, and prints that terminal as SVG. `make picture` saves it."""

import itertools
from html import escape

import pexpect
import pyte

from muxcore.testing import Sandbox

COLUMNS, ROWS = 104, 40
COLOURS = {"green": "#7ee787", "brown": "#e3b341", "red": "#ff7b72"}
PLAN = """
parallel = 2
job = [
  {name = "api", step = [{name = "build", command = "sleep 1", verify = "true"}]},
  {name = "web", step = [{name = "test", command = "exit 1", on_park = "Fix it and --retry web"}]},
  {name = "deploy", needs = ["api", "web"], step = [{name = "push", command = "true"}]},
]
"""
LINES = [
    "muxcore launch --name watcher -- tail -f plan.toml",
    "muxcore run plan.toml",
    "muxcore status",
]


def record() -> pyte.Screen:
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.Stream(screen)
    with Sandbox() as sandbox:
        sandbox.write("plan.toml", PLAN)
        sandbox.use_shell("bash", "echo 'loading plugins...'; sleep 0.3")
        for line in LINES:
            stream.feed(f"$ {line}\r\n")
            size, home = (ROWS, COLUMNS), str(sandbox.home)
            stream.feed(pexpect.spawn(line, cwd=home, dimensions=size, encoding="utf-8").read())
    return screen


def draw(screen: pyte.Screen) -> str:
    rows = []
    for y in range(screen.cursor.y):
        cells = [screen.buffer[y][x] for x in range(len(screen.display[y].rstrip()))]
        spans = (
            f'<tspan fill="{COLOURS.get(colour, "#d0d7de")}">'
            f"{escape(''.join(cell.data for cell in run))}</tspan>"
            for colour, run in itertools.groupby(cells, lambda cell: cell.fg)
        )
        rows.append(f'<text x="16" y="{28 + 18 * y}" xml:space="preserve">{"".join(spans)}</text>')
    size = f'width="{32 + 8 * COLUMNS}" height="{26 + 18 * len(rows)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 13px monospace">',
            f'<rect {size} rx="8" fill="#0d1117"/>',
            *rows,
            "</svg>",
        ]
    )


print(draw(record()))
