"""Tells a question or a menu from a place for text, on the screen of any program.

Nothing but the screen says what a key would do, so these are signs and not proofs. Where they leave
a doubt, they call it a dialog: a refused message can be forced, and an approval cannot be undone.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from muxcore.model.carets import (
    FRAMES,
    Caret,
    bare,
    caret_of,
    follows_prompt_sign,
    is_edge,
)
from muxcore.screen import Screen


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_POINTER = "[>*\u00bb\u203a\u2192\u25b6\u25b8\u25ba\u25c9\u25cf\u276f\u279c\u27a4]"
_NUMBERED = re.compile(rf"({_POINTER} *)?[\[(]?\d+[].):] +\S")
_POINTED = re.compile(rf"{_POINTER} +\S")
_SELECTED = re.compile(rf"{_POINTER} *\d+[.)] |[\[(][*\u2022][])] ")
_KEY_HINT = _any_of(
    r"\b(enter|space)\W+(to )?(select|confirm|continue|choose|change|toggle|accept)",
    r"([\u2191\u2193]|\barrow( key)?s|\bup/down)\W*(to )?(navigate|select|move|choose)",
    r"\buse (the )?arrow",
    r"\besc(ape)?\S* +(to )?(cancel|close|dismiss|back|go back)",
    r"\byes\W{2,}no\b(?!\W*[])])",  # two buttons
    r"< *(ok|yes|cancel) *>",
)
_SEARCH = _any_of(r"\W*(type to )?(search|filter)\b(?! *[$#%>] *$)")
_COUNT_OF_MATCHES = re.compile(r"\d+/\d+( \(\d+\))?( \+S)?[ -]*$")
_AT_WORK = _any_of(r"\besc(ape)?\S* (again )?(to )?interrupt")
_SPINNER = _any_of(r"^[\u2801-\u28ff] \S", r"\(.*\besc to \w+.*\)")
_PAGER = _any_of(r"^:$", r"\(END\)$", r"--\s*more\s*--")

_SHELL_PROMPT = re.compile(r"[$#%\u276f]$")
_LIST_OF_ANSWERS = re.compile(
    r"(?:[\[(]|^|(?<=\s))(?P<list>\[?[\w?]+\]?(?:(?: ?[/|,] ?| or )\[?[\w?]+\]?)+)[])]?"
)
_NOTHING_MORE = re.compile(r"(?: ?[\[(][^])]{0,20}[])])?\W*$")  # but perhaps a default
_DEFAULT = _any_of(r"[\[(](y|yes|n|no)[])]\W*$")
_LETTERS = re.compile(r"\[(yn[a-z?!]{0,8})\]\W*$", re.IGNORECASE)
_MARKED_ANSWER = re.compile(r"(?<!\w)[\[(]([a-z])[])](\w*)|\b([a-z]) ?[=:] ?(?=yes\b|no\b)", re.I)
_CONFIRMS = _any_of(
    r"\b(sure|really|continue|proceed|confirm|ok|okay|allow|approve|accept|apply|trust|agree"
    r"|overwrite|override|replace|remove|delete|erase|discard|destroy|drop|descend|kill|install"
    r"|run|execute|save|push|deploy|retry)\b[^?]*\?",
    r"\w\S* \S+ \S*[\w'\"]\?",  # any question of three words or more
)
_OPEN_QUESTION = _any_of(
    r"\b(what|which|who|whom|where|when|why|how)\b[^.!?]*\?", r"^\W*(your|enter|type|please)\b"
)
_WANTS_A_KEY = _any_of(
    r"\b(press|hit) any key\b",
    r"\b(press|hit) \W?(enter|return)\W? to (?!send|submit|finish)\w",
    r"\b(press|hit|type) \S+( key)? to (continue|proceed|confirm|accept|approve|allow|delete)\b",
    r"\bonly \W?yes\W? will\b",
)
_NAMED_WORD = _any_of(r"\b(?:type|only) \W?(\w+)\W? (?:to|will)\b", r"\bpress \W?(\w)\W? to\b")
_ASKS_FOR_ANSWER = _any_of(r"\b(answer|choice|confirm|reply|response|value)\b")
_CHOOSES = _any_of(
    r"#\?", r"\b(choice|choose|select(ion)?|option|number|what now)\b", r"\d( ?- ?| or )\d"
)
_YES_OPTION = _any_of(r"\W*\d+\W+(yes|allow|approve|accept)\b")
_SECRET = _any_of(r"\b(pass(word|phrase|code)|pin|token|secret|api key)\b")

_YES_OR_NO = ("y", "yes", "n", "no")
_NEARBY = 12  # rows above the caret that may belong to its dialog


class Dialog(NamedTuple):
    """What a screen shows in place of somewhere to type."""

    kind: str  # worded to follow "it shows"
    text: str = ""
    answers: Sequence[str] = ()  # the texts, in lower case, that a question offers

    def takes(self, message: str, *, reads_lines: bool) -> bool:
        """A program that reads keys would take the "e" and "s" of "yes" for further answers."""
        answer = message.strip().lower()
        is_spelt_out = reads_lines and answer in _YES_OR_NO and {"y", "yes"} & {*self.answers}
        return answer in self.answers or bool(is_spelt_out)

    def __str__(self) -> str:
        return f"{self.kind} ({self.text[-120:]!r})" if self.text else self.kind


def question_on(screen: Screen, echoed: str = "") -> Dialog | None:
    """One that waits at the caret for one of a few answers.

    `echoed` is the last message, which the program may have printed, and which asks nothing.
    """
    caret = caret_of(screen)
    prompt = _unframed(caret.before)
    above = [row for row in map(_unframed, screen.rows[: caret.row][-_NEARBY:]) if row]
    if above and bare(echoed).endswith(bare(above[-1])):
        above = []
    if _SHELL_PROMPT.search(prompt):
        return None
    if choice := _numbered_choice(prompt, above):
        return choice
    last = "".join(above[-1:])
    if not prompt:
        return _offer(last) or (_confirmation(last) if last.endswith("?") else None)
    if prompt in (">", ":", "?"):  # a chat may well end its answer with a question
        return _offer(last)
    if _ASKS_FOR_ANSWER.search(prompt) and (question := _offer(last)):
        return question
    # A long question is wrapped at any point.
    is_wrapped = (
        caret.row > 0 and len(screen.rows[caret.row - 1]) >= max(map(len, screen.rows)) > 39
    )
    if is_wrapped and len(prompt) < 20 and re.search(r"[])?]", prompt):
        prompt = last + prompt
    return _offer(prompt, anywhere=True) or _confirmation(prompt)


def menu_on(screen: Screen, *, is_bracketed: bool) -> Dialog | None:
    """For a program that reads keys. If it `is_bracketed`, it can tell a paste from keys."""
    caret = caret_of(screen)
    rows = [_unframed(row) for row in screen.rows]
    line = "".join(rows[caret.row :][:1])
    if _SELECTED.match(line) or _KEY_HINT.search(line) or _is_search(caret, rows):
        return Dialog("a menu", line)
    if found := menu_under_caret(screen):
        return found
    if not _is_at_prompt(screen, caret) and (sign := _menu_sign(rows[: caret.row + 1][-_NEARBY:])):
        return Dialog("a menu", sign)
    if not (caret.is_shown or (is_bracketed and follows_prompt_sign(caret))):
        return Dialog("no place for text", line or next(filter(None, reversed(rows)), ""))
    signs_of_work = [
        *filter(_AT_WORK.search, rows[caret.row + 1 :]),
        # An input box has something under it. Above a plain prompt, there is only old output.
        *filter(
            _SPINNER.search, rows[: caret.row][-6:] if any(screen.rows[caret.row + 1 :]) else ()
        ),
    ]
    if signs_of_work:
        return Dialog("work under way, which may open a dialog", signs_of_work[0])
    if _is_on_document(screen, caret) or (not is_bracketed and _takes_commands(screen, caret)):
        return Dialog("no place for text", line)
    return None


def menu_under_caret(screen: Screen) -> Dialog | None:
    """Text that was typed at the caret cannot pass for this."""
    for row in map(_unframed, screen.rows[caret_of(screen).row + 1 :]):
        if _SELECTED.match(row) or _KEY_HINT.search(row):
            return Dialog("a menu", row)
    return None


def asks_for_secret(screen: Screen) -> bool:
    """Such a prompt does not show what is typed."""
    return bool(_SECRET.search(caret_of(screen).before))


def shows(text: str, expected: str) -> bool:
    """A line may be wrapped at any point. A space elsewhere makes it another text."""
    words = (r"(?:\s*\n\s*)?".join(map(re.escape, word)) for word in expected.split())
    return bool(re.search(r"\s+".join(words), text))


def since_last_answer(screen: Screen) -> str:
    """The screen's text. At a question, it leaves out earlier questions and all above them."""
    rows, question = screen.rows, question_on(screen)
    earlier = [
        number
        for number, row in enumerate(rows[: caret_of(screen).row])
        if question
        and _unframed(row) not in question.text
        and (_offer(row, anywhere=True) or _confirmation(row))
        and not re.search(r"[?:\])]$", row)  # it has its answer after it
    ]
    return "\n".join(rows[earlier[-1] + 1 if earlier else 0 :]).rstrip()


def _unframed(row: str) -> str:
    return row.strip(f"{FRAMES} \xa0")


def _offer(line: str, *, anywhere: bool = False) -> Dialog | None:
    """A question that lists its answers, as in [y/N], (yes/no) or (A)bort, (R)etry.

    Above the caret, words after the list are likely to be the answer that it has had.
    """
    line = line[-200:]
    answers: Sequence[str] = _YES_OR_NO[::2] if _DEFAULT.search(line) else ()
    for listed in _LIST_OF_ANSWERS.finditer(line):
        words = re.findall(r"[\w?]+", listed["list"].lower().replace(" or ", "/"))
        is_last = _NOTHING_MORE.match(line, listed.end())
        is_yes_or_no = {"y", "yes"} & {*words} and {"n", "no"} & {*words}
        are_keys = all(len(word) == 1 for word in words) and not "".join(words).isdigit()
        if (is_yes_or_no and (is_last or anywhere)) or (
            is_last and are_keys and listed[0][0] in "[("
        ):
            answers = words
    if letters := _LETTERS.search(line):
        answers = list(letters[1].lower())
    if not answers and len(marked := _MARKED_ANSWER.findall(line)) > 1:
        answers = [word.lower() for a, rest, b in marked for word in (a or b, (a or b) + rest)]
    if not answers and _WANTS_A_KEY.search(line):
        named = [word.lower() for pair in _NAMED_WORD.findall(line) for word in pair if word]
        return Dialog("a question", line, named)
    return Dialog("a question", line, answers) if answers else None


def _confirmation(line: str) -> Dialog | None:
    """A question that takes a yes or a no, and does not say so, as that of `rm -i`."""
    if _CONFIRMS.search(line[-200:]) and not _OPEN_QUESTION.search(line[-200:]):
        return Dialog("a question", line, ("y", "n"))
    return None


def _numbered_choice(prompt: str, above: Sequence[str]) -> Dialog | None:
    """A numbered list alone may be output. It takes a prompt for a number, or a yes among them."""
    options = [row for row in above if _NUMBERED.match(row)]
    if len(options) < 2 or options[-1] not in above[-2:]:
        return None
    offers_yes = len(prompt) < 2 and any(map(_YES_OPTION.match, options))
    if offers_yes or _CHOOSES.search(prompt or above[-1]):
        labelled = re.findall(r"(\d+)[].):] +(\w*)", " ".join(options).lower())
        return Dialog("a menu", options[0], [answer for pair in labelled for answer in pair])
    return None


def _is_search(caret: Caret, rows: Sequence[str]) -> bool:
    """Text appears in a menu's search row as it does in an input box, and Enter picks a match."""
    placeholder = "".join(cell.character for cell in caret.after)
    around = [*rows[: caret.row][-1:], *rows[caret.row + 1 :][:1]]
    return bool(
        _SEARCH.match(placeholder)
        or _SEARCH.match(caret.before)
        or (caret.before.strip() == ">" and any(map(_COUNT_OF_MATCHES.match, around)))
        or any(re.search(r"\S {3,}esc\b(?! \w)", row) for row in rows[: caret.row][-3:])
    )


def _is_at_prompt(screen: Screen, caret: Caret) -> bool:
    """If so, what stands above the caret is earlier output, whatever it looks like."""
    rows = screen.rows
    around = [*rows[: caret.row][-1:], *rows[caret.row + 1 :][:1]]
    is_in_box = len(around) == 2 and all(map(is_edge, around))
    # A menu leaves the cursor at the start of a row, or straight after its last word.
    return caret.is_shown and (is_in_box or bool(re.search(r"[^\w\s.)]$|\S\s+$", caret.before)))


def _menu_sign(rows: Sequence[str]) -> str | None:
    pointed = [row for row in rows if _POINTED.match(row)]
    signs = [row for row in rows if _SELECTED.match(row) or _KEY_HINT.search(row)]
    has_options = len(pointed) == 1 and pointed[0][0] != "*" and sum(map(bool, rows)) > 2
    return signs[-1] if signs else pointed[0] if has_options else None


def _is_on_document(screen: Screen, caret: Caret) -> bool:
    """An editor such as vim would put a paste into the file that it has open."""
    is_on_text = not caret.before.strip() and _is_on_text(caret, first=0)
    is_editor = is_on_text or screen.rows[caret.row + 1 :].count("~") > 1
    return is_editor and not any("-- INSERT --" in row for row in screen.rows[-2:])


def _is_on_text(caret: Caret, first: int) -> bool:
    """A suggestion or a placeholder may follow a caret, but in a style of its own."""
    cells = caret.after[first : first + 2]
    return bool(
        _unframed("".join(c.character for c in cells if not (c.dim or c.colour or c.reverse)))
    )


def _takes_commands(screen: Screen, caret: Caret) -> bool:
    """Pagers, editors and buttons have a cursor too, and take each typed letter for a command."""
    cells = screen.cells[caret.row] if caret.row < len(screen.cells) else []
    is_highlighted = sum(cell.reverse for cell in cells) > 1
    is_on_text = _is_on_text(caret, first=1)
    is_full_screen = screen.application_keys and not re.search(r"[>:$#%] +$", caret.before)
    return is_highlighted or is_on_text or is_full_screen or bool(_PAGER.search(caret.before))
