"""Reads Copilot's dialogs. Approvals have a frame, and questions and menus lie below a rule."""

import re
from collections.abc import Sequence

from muxcore.agent_protocol import Choice, Menu, Observation
from muxcore.agent_toolkit import dialog
from muxcore.dialog_toolkit import lines_of, with_choices, with_menu
from muxcore.screen import Screen
from muxcore_copilot.screens import KEY_HINT, box_on, last_row

_MARKER = "\u276f"
_TABS = 2  # rows at the top of the screen
_FRAME_TOP, _RULE = re.compile("╭─+╮"), re.compile("─{8,}")
_FRAME, _SIDES = re.compile("[╭╰]─+[╮╯]"), re.compile("^│(.*)│$")
_INNER_EDGE = re.compile(" +[╭╰]?[─▄▀]{8,}[╮╯]?")
_HINTS = re.compile(r" *(↑/↓|enter) .*")
_NUMBERED = re.compile(rf" *({_MARKER})? *(\d+)\. ?(.*)")
_YES = re.compile(r"Yes|Accept plan and continue in Interactive execution mode\b.*")
_NO = re.compile(r"No( \(Esc\))?")
_FEEDBACK = ("No, and tell Copilot what to do differently", "Suggest changes")  # placeholders
_STOP = re.compile(r" ?\(Esc to stop\)$")
_OTHER = "Other (type your answer)"


def read(rows: Sequence[str], screen: Screen) -> Observation | None:
    if rows[-1].startswith("╰"):
        top = last_row(rows, _FRAME_TOP)
        seen = _approval(_unframed(rows[top or _TABS :]), screen)
    else:
        typed = None
        if (box := box_on(rows)) and not box.footer:  # for an answer in the person's own words
            rows, typed = rows[: box.top], "" if box.text == "Type your answer..." else box.text
        if rows and _RULE.fullmatch(rows[-1]):
            rows = rows[:-1]
        if not KEY_HINT.search(" ".join(" ".join(rows[-3:]).split())):
            return None
        # The conversation above a menu is indented.
        unindented = (at for at, row in enumerate(rows) if row[:1].strip())
        top = last_row(rows, _RULE) or next(unindented, None)
        seen = _question(_unframed(rows[top or _TABS :]), screen, typed)
    if not (seen.dialog and seen.menu):
        return None
    return seen._replace(menu=seen.menu._replace(is_cut=seen.menu.is_cut or top is None))


def _unframed(rows: Sequence[str]) -> list[str]:
    """Without scroll bars, too."""
    return [_SIDES.sub(r"\1", row).rstrip(" ┃") for row in rows if not _FRAME.fullmatch(row)]


def _approval(rows: Sequence[str], screen: Screen) -> Observation:
    """Its choices are the last paragraph above the keys. A wrapped choice is indented at random."""
    inner = _unframed([row.removeprefix(" ") if row.startswith(" │") else row for row in rows])
    seen = dialog([row for row in inner if not _INNER_EDGE.fullmatch(row)])
    lines = lines_of(seen, screen)
    texts = [line.text for line in lines]
    end = max(0, (last_row(texts, _HINTS) or 0) - 1)
    top = max((at + 1 for at in range(end) if not texts[at]), default=0)
    choices: list[Choice] = []
    for text in texts[top:end]:
        found = _NUMBERED.fullmatch(text)
        if found and (not choices or int(found[2]) - 1 == choices[-1].number):
            choices.append(Choice(found[3], bool(found[1]), number=int(found[2])))
        elif choices:
            choices[-1] = choices[-1]._replace(label=f"{choices[-1].label} {text}")
    if not choices:
        return with_choices(seen, screen, marker=_MARKER)
    return with_menu(seen, lines, top, end, _with_meanings(choices))


def _with_meanings(choices: list[Choice]) -> Menu:
    """The last choice may be a field, in which Enter does nothing until there is text."""
    *others, last = choices = [
        choice._replace(means="yes") if _YES.fullmatch(choice.label) else choice
        for choice in choices
    ]
    is_plan = any(choice.label.startswith("Accept plan") for choice in others)
    if not (_STOP.search(last.label) or is_plan or last.label in _FEEDBACK):
        return Menu([*others, last._replace(means="no")] if _NO.fullmatch(last.label) else choices)
    label = _STOP.sub("", last.label)
    is_empty = any(label.split() == each.split() for each in _FEEDBACK)
    field = last._replace(label=label, means=None, text="needed")
    stop = Choice("No (Esc)", means="no", shortcut="Escape")
    typed = ("" if is_empty else label) if last.selected else None
    return Menu([*others, field, stop], typed=typed)


def _question(rows: Sequence[str], screen: Screen, typed: str | None) -> Observation:
    bottom = last_row(rows, _INNER_EDGE)
    top = last_row(rows[: bottom or 0], _INNER_EDGE)
    if top is not None and bottom is not None:  # a field for text, or a menu's search
        text = " ".join(" ".join(rows[top + 1 : bottom]).replace(_MARKER, "", 1).split())
        seen = dialog([*rows[:top], *rows[bottom + 1 :]])
        if "ctrl+d decline" in " ".join(" ".join(rows[bottom:]).split()):
            field = Choice("Type your answer", selected=True, text="needed")
            return seen._replace(menu=Menu([field], seen.dialog or "", typed=text))
    else:
        seen = dialog(rows)
    seen = with_choices(seen, screen, marker=_MARKER)
    if not seen.menu:
        return seen
    has_boxes = "space toggle" in " ".join(" ".join(rows[-3:]).split())
    choices = [_option(choice, has_boxes) for choice in seen.menu.choices]
    menu = seen.menu._replace(choices=choices, typed=typed)
    if has_boxes:
        submit = Choice("Submit", shortcut="Enter")
        menu = menu._replace(choices=[*choices, submit], confirm="Enter" if typed else "Space")
    return seen._replace(menu=menu)


def _option(choice: Choice, has_box: bool) -> Choice:
    if has_box:
        choice = choice._replace(label=choice.label[2:], ticked=choice.label.startswith("✓"))
    if choice.label.startswith(_OTHER[:-1]):  # its label changes as it is selected
        return choice._replace(label=_OTHER, text="needed")
    return choice
