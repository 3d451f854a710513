"""Reads a screen by a manifest's rules."""

import functools
import re
from collections.abc import Mapping
from typing import Any, Literal

from muxcore.agent_protocol import AgentProcess, Choice, Observation
from muxcore.agent_toolkit import dialog, option, unrecognised
from muxcore.dialog_toolkit import with_choices
from muxcore.manifests.patterns import Patterns
from muxcore.screen import Screen
from muxcore.terminal.widths import width_of

Table = Mapping[str, Any]
Box = Literal["empty", "filled", "hidden"]

_STARTUP = 30.0  # seconds, on a busy machine
_NOTHING = "(?!)"
_NUMBER = re.compile(r"(\d{1,3})\. ")  # after a check box


def observe(
    manifest: Table, file: str, process: AgentProcess, screen: Screen, own: Observation | None
) -> Observation:
    """`own` is what the plugin sees, if the manifest only adds rules to one."""
    view = _View(manifest, Patterns(file), process, screen, own.box if own else "hidden")
    for number, rule in enumerate(manifest.get("rule", ()), 1):
        # It is never safe to type where the plugin sees work or a dialog.
        may_apply = rule["activity"] != "idle" or not own or own.activity == "unknown"
        if may_apply and (signs := view.signs(rule, f"rule {number}")):
            seen = view.seen_by(rule, f"rule {number}")
            if own and own.activity == seen.activity and (own.menu or not seen.menu):
                return own
            shown = {name: getattr(seen, name) for name in ("dialog", "box", "takes_prompt")}
            sign = f"rule {number} of {file}: {', '.join(signs)}"
            return (own or seen)._replace(
                activity=seen.activity, menu=seen.menu, sign=sign, **shown
            )
    return own or unrecognised(process, _STARTUP)._replace(sign=f"no rule of {file} matches")


class _View:
    def __init__(
        self, manifest: Table, patterns: Patterns, process: AgentProcess, screen: Screen, box: Box
    ) -> None:
        self._manifest, self._patterns, self._plugins_box = manifest, patterns, box
        self._process, self._screen = process, screen

    def signs(self, rule: Table, key: str) -> list[str]:
        """What matched, if all of the rule's signs hold."""
        process, found = self._process, []
        if "options" in rule:
            if option(process.argv, *rule["options"]) is None:
                return []
            found.append(f"its command has {' or '.join(rule['options'])}")
        if "status" in rule:
            if [each.state for each in process.statuses[-1:]] != [rule["status"]]:
                return []
            found.append(f"it reports {rule['status']}")
        row = self._screen.cursor[0]
        places = {"title": [self._screen.title], "line": self._rows[row : row + 1]}
        for name, rows in (places | {"screen": self._last_rows(rule)}).items():
            if name in rule:
                match = self._patterns.search(f"{key}: `{name}`", rule[name], "\n".join(rows))
                if not match:
                    return []
                found.append(f"its {name} has {match[0][:80]!r}")
        if "box" in rule:
            if rule["box"] != (self._box != "hidden"):
                return []
            found.append(f"the cursor is {'in' if rule['box'] else 'outside'} its box")
        return found

    def seen_by(self, rule: Table, key: str) -> Observation:
        """A message needs the box on the screen, so a title or a status lets none through."""
        if (activity := rule["activity"]) == "blocked":
            return self._with_menu(dialog(self._dialog_rows(rule, key)))
        box = self._box if activity in ("idle", "working") else "hidden"
        return Observation(activity, box=box, takes_prompt=activity == "idle" and box != "hidden")

    @functools.cached_property
    def _rows(self) -> list[str]:
        """With spaces for the frame. The cursor's row reaches at least to the cursor."""
        rows, (row, column) = list(map(self._unframed, self._screen.rows)), self._screen.cursor
        if row < len(rows):
            rows[row] += " " * (column - width_of(rows[row]))
        return rows

    def _unframed(self, row: str) -> str:
        if "frame" in self._manifest:
            for part in self._patterns.find_all("`frame`", self._manifest["frame"], row):
                row = row[: part.start()] + " " * len(part[0]) + row[part.end() :]
        return row.rstrip(" ")

    def _last_rows(self, rule: Table) -> list[str]:
        return "\n".join(self._rows).rstrip("\n").split("\n")[-rule.get("rows", 0) :]

    @functools.cached_property
    def _box(self) -> Box:
        if (box := self._manifest.get("box")) is None:
            return self._plugins_box
        rows, (row, column) = self._rows, self._screen.cursor
        if row >= len(rows):
            return "hidden"
        top = row
        while top and (self._goes_on(rows[top]) or self._is_full(rows[top - 1])):
            if self._start_in(top) is not None:
                break
            top -= 1
        if (start := self._start_in(top)) is None:
            return "hidden"
        if top < row:
            return "filled"
        if (edge := width_of(rows[row][:start])) > column:
            return "hidden"
        below = rows[row + 1 : row + 2]
        if edge == column and self._is_no_draft(box, rows[row][start:].strip(), row, start):
            is_alone = rows[row][start:].strip() or not any(
                self._goes_on(each) and each.strip() for each in below
            )
            return "empty" if is_alone else "filled"
        return "filled"

    def _goes_on(self, row: str) -> bool:
        more = self._manifest["box"].get("more", _NOTHING)
        return bool(self._patterns.match("`box`: `more`", more, f"{row}{' ' * 8}"))

    def _is_full(self, row: str) -> bool:
        """Did the terminal wrap it? A space at its end is not kept."""
        has_own_rows = "\\n" in self._manifest["box"]["start"]
        return not has_own_rows and 0 < self._process.columns - 1 <= width_of(row)

    def _start_in(self, row: int) -> int | None:
        """Where the typed text begins, if the box begins in this row. A pattern may span rows."""
        above = "".join(f"{each}\n" for each in self._rows[max(0, row - 3) : row])
        own = self._rows[row] + " " * (row != self._screen.cursor[0])
        found = self._patterns.find_all(
            "`box`: `start`", self._manifest["box"]["start"], above + own
        )
        return next((each.end() - len(above) for each in found if each.end() > len(above)), None)

    def _is_no_draft(self, box: Table, shown: str, row: int, start: int) -> bool:
        def fits(key: str) -> bool:
            return bool(self._patterns.match(f"`box`: `{key}`", box.get(key, _NOTHING), shown))

        # The first cell may be styled as the cursor.
        cells = self._screen.cells[row][start + 1 : len(self._rows[row])]
        styled = [cell.dim or cell.colour for cell in cells if cell.character.strip()]
        return not shown or fits("placeholder") or (fits("suggestion") and all(styled or [False]))

    def _dialog_rows(self, rule: Table, key: str) -> list[str]:
        if "dialog" not in rule:
            row = self._screen.cursor[0]
            return self._rows[row : row + 1] if "line" in rule else self._last_rows(rule)
        # On the rows as they are, since a frame is often what shows where a dialog begins.
        rows = self._screen.rows
        found = (n for n, row in enumerate(rows) if self._patterns.search(key, rule["dialog"], row))
        return self._rows[max(found, default=0) :]

    def _with_menu(self, seen: Observation) -> Observation:
        if (choices := self._manifest.get("choices")) is None:
            return seen
        # The toolkit would match the labels with no time limit.
        listed = with_choices(seen, self._screen, marker=choices["marker"], yes=_NOTHING)
        if not (menu := listed.menu):
            return listed
        labelled, typed = [], None
        for choice in menu.choices:
            if choice.ticked is not None and (number := _NUMBER.match(choice.label)):
                choice = choice._replace(label=choice.label[number.end() :], number=int(number[1]))
            field = self._patterns.match(
                "`choices`: `field`", choices.get("field", _NOTHING), f"{choice.label} "
            )
            if field and choice.selected:
                choice = choice._replace(label=choice.label[field.end() :], means=None)
                typed = "" if self._is_label("text", choice) else choice.label
                labelled.append(choice._replace(text="needed"))
            else:
                labelled.append(self._with_meaning(choice))
        if "tick" in choices and any(choice.ticked is not None for choice in labelled):
            labelled.append(Choice("Done", shortcut=menu.confirm))
            menu = menu._replace(confirm=choices["tick"]) if typed is None else menu
        return listed._replace(menu=menu._replace(choices=labelled, typed=typed))

    def _with_meaning(self, choice: Choice) -> Choice:
        means: Literal["yes", "no"] | None = None
        if choice.ticked is None:
            is_yes, is_no = self._is_label("yes", choice, "Yes"), self._is_label("no", choice, "No")
            means = "yes" if is_yes else "no" if is_no else None
        return choice._replace(
            means=means, text="needed" if self._is_label("text", choice) else None
        )

    def _is_label(self, key: str, choice: Choice, default: str = _NOTHING) -> bool:
        pattern = self._manifest["choices"].get(key, default)
        return bool(self._patterns.fullmatch(f"`choices`: `{key}`", pattern, choice.label))
