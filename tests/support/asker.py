"""A stand-in for an agent that asks. It takes orders from a FIFO.

An order is `WHEN WHAT [TEXT]`. WHAT is "open", which replaces any dialog, or "close". WHEN is a
delay in seconds, or "move" for just after the next arrow key. After an answer the next dialog opens
at once, with the same text, if an order "0 again" has asked for that. Its log has each dialog
that opened, each answer, and each key that reached the input box.
"""

import json
import os
import re
import select
import sys
import time
import tty

LABELS = ("Yes, always", "No", "Yes", "Red", "Blue")


class Program:
    def __init__(self, keeps_record):
        self.keeps_record, self.count, self.text, self.again = keeps_record, 0, None, False
        self.labels, self.selected = LABELS, 0

    def log(self, **facts):
        with open("asker.log", "a") as file:
            print(json.dumps(facts), file=file)

    def record(self, **facts):
        if self.keeps_record:
            with open("asker.jsonl", "a") as file:
                print(json.dumps(facts | {"id": str(self.count), "time": time.time()}), file=file)

    def change(self, what, text=None):
        if what == "again":
            self.again = True
            return
        if self.text:
            self.record(kind="result")
        self.text = text if what == "open" else None
        if self.text:
            self.count, self.selected = self.count + 1, 0
            turn = len(text) % len(LABELS)  # no position has a fixed meaning
            self.labels = LABELS[turn:] + LABELS[:turn]
            self.record(kind="call", text=text)
        self.draw()
        self.log(shown=self.text and self.count)

    def draw(self):
        rows = [
            f"{'>' if at == self.selected else ' '} {at + 1}. {label}"
            for at, label in enumerate(self.labels)
        ]
        page = ["Stand-in", "", "", f"Run {self.text}?", *rows] if self.text else ["box:"]
        os.write(1, ("\x1b[H" + "\x1b[K\r\n".join(page) + "\x1b[J").encode())

    def take(self, key):
        if not self.text:
            self.log(box=key)
        elif key == "\r":
            self.log(answered=self.count, label=self.labels[self.selected])
            again, self.again = self.again, False
            self.change("open" if again else "close", self.text)
        else:
            self.log(moved=self.count)
            self.selected = (self.selected + (1 if key.endswith("B") else -1)) % len(LABELS)
            self.draw()

    def run(self):
        tty.setraw(0)
        orders, due, order = os.open("orders", os.O_RDWR), None, []
        self.change("close")
        while True:
            wait = max(0, due - time.time()) if isinstance(due, float) else None
            ready = select.select([0, orders], [], [], wait)[0]
            for key in re.findall(r"\x1b..|.", os.read(0, 99).decode()) if 0 in ready else ():
                self.take(key)
                due = 0.0 if due == "move" and key != "\r" else due
            for line in os.read(orders, 999).decode().splitlines() if orders in ready else ():
                when, *order = line.split(maxsplit=2)
                due = when if when == "move" else time.time() + float(when)
            if isinstance(due, float) and due <= time.time():
                self.change(*order)
                self.log(obeyed=order)
                due = None


if __name__ == "__main__":
    Program(keeps_record="--no-record" not in sys.argv).run()
