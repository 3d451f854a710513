"""What a screen offers to typed text. In these screens, ¦ stands for the cursor."""

import pytest

from muxcore.model import carets, dialogs
from muxcore.model.menus import gist
from muxcore.screen import Screen

RULE = "─" * 40
DRAWN = "¦\x1b[7m \x1b[m"


def screen(text, **modes):
    above = Screen(text.partition("¦")[0] + "¦", (0, 0)).rows
    width = sum(2 if character >= "\u3000" else 1 for character in above[-1][:-1])
    return Screen(text.replace("¦", ""), (len(above) - 1, width), **modes)


@pytest.mark.parametrize(
    ("shown", "answer"),
    [
        ("Delete everything? [y/N] ¦", "yes"),
        ("Delete everything? [y/N]\n¦", "N"),
        ("Go on (y or n)\n> ¦", "y"),
        ("continue connecting (yes/no/[fingerprint])? ¦", "yes"),
        ("(1/1) Stage this hunk [y,n,q,a,d,e,p,?]? ¦", "q"),
        ("*** conf (Y/I/N/O/D/Z) [default=N] ? ¦", "d"),
        ("replace a? [y]es, [n]o, [A]ll, [N]one, [r]ename: ¦", "all"),
        ("(A)bort, (R)etry: ¦", "r"),
        ("Proceed ([y]/n)? ¦", "n"),
        ("Save? [ynaq] ¦", "a"),
        ("Wipe the disk y/n: ¦", "y"),
        ("Wipe it? y=yes n=no ¦", "y"),
        ("Möchten Sie fortfahren? [J/n] ¦", "j"),
        ("全部删除吗 [y/N] ¦", "y"),
        ("rm: remove regular file 'x'? ¦", "yes"),
        ("Are you happy with that?\n¦", "no"),
        ("Press y to continue ¦", "y"),
        ("Type 'destroy' to confirm: ¦", "destroy"),
        ("1) Keep\n2) Delete\n#? ¦", "2"),
        ("Run it\n  1. Yes\n  2. No\n> ¦", "1"),
        ("Delete everything (y/n)? This cannot be undone: ¦", "y"),
        ("Delete all? [y/N] (default: no, 30s timeout): ¦", "y"),
        ("Delete everything? [y/N]\nAnswer: ¦", "y"),
        ("Ok to proceed? (y) ¦", "y"),
        ("Keep config [Y]: ¦", "n"),
        ("Format the disk? This is final: ¦", "yes"),
        ("Only 'yes' will be accepted to approve.\n\n  Enter a value: ¦", "yes"),
        ("1) Keep\n2) Delete\nEnter 1 or 2 [2]: ¦", "1"),
        ("  1: clean   2: filter\n  3: ask each   4: quit\nWhat now> ¦", "quit"),
        ("x" * 60 + " Format the disk [y/\nN] ¦", "y"),
    ],
)
def test_a_question_takes_only_what_it_offers(shown, answer):
    question = dialogs.question_on(screen(shown))
    assert question.takes(answer, reads_lines=True)
    assert not question.takes("you can skip the slow tests", reads_lines=True)


def test_a_wait_for_enter_takes_no_message():
    question = dialogs.question_on(screen("Press ENTER to wipe the disk, or Ctrl-C to cancel ¦"))
    assert not question.takes("No! Do not do that", reads_lines=True)


@pytest.mark.parametrize(
    "shown",
    [
        "> /tmp/p.py(1)<module>()\n-> x = 1\n(Pdb) ¦",
        "29\n30\n\u279c  proj git:(main) ¦",
        "$ echo 12/12\n12/12\n$ ¦",
        "\u283f Container db  Started\n$ ¦",
        "~/search # ¦",
    ],
)
def test_earlier_output_does_not_make_a_prompt_a_menu(shown):
    assert not dialogs.menu_on(screen(shown), is_bracketed=False)


@pytest.mark.parametrize("shown", ["¦1\n2\n3", "¦\n~\n~\n~"])
def test_an_editor_takes_a_paste_only_while_it_inserts(shown):
    assert dialogs.menu_on(screen(shown), is_bracketed=True)
    assert not dialogs.menu_on(screen(f"{shown}\n-- INSERT --"), is_bracketed=True)


def test_expected_text_may_be_wrapped_but_not_split():
    assert dialogs.shows("Run rm -rf /tm\n  p/x now", "rm  -rf /tmp/x")
    assert not dialogs.shows("Run rm -rf / tmp/x", "rm -rf /tmp/x")


def test_a_question_that_was_answered_is_no_part_of_the_open_one():
    shown = screen("Run make test? y\nThis removes: precious\nContinue? [Y/n] ¦")
    assert dialogs.since_last_answer(shown) == "This removes: precious\nContinue? [Y/n]"


def test_a_question_that_reads_keys_takes_no_word_for_a_key():
    assert not dialogs.question_on(screen("Sure? [y/N] ¦")).takes("yes", reads_lines=False)


@pytest.mark.parametrize(
    "shown",
    [
        "Name? ¦",
        "What do you want to delete? ¦",
        "Date (dd/mm/yyyy): ¦",
        "Install into [/usr/local]: ¦",
        "Branch [origin/main]: ¦",
        "Question (1/3): ¦",
        "In [12]: ¦",
        "(Pdb) ¦",
        "Delete? [y/N] y\n>>> ¦",
        "Delete? [y/N]\nme@host:~/a/b$ ¦",
        "Would you like to hear more?\n> ¦",
        "Steps:\n1. Build\n2. Ship\n> ¦",
        "Press Ctrl-C to stop\n¦",
        "Your full name? ¦",
        "Type a message, and press Enter to send it: ¦",
        "1. Accept the licence\n2. No more\nip-10-0-0-1 $ ¦",
        "1. yes do\n2. not this\n~/app\n\u276f ¦",
    ],
)
def test_a_prompt_for_text_is_no_question(shown):
    assert dialogs.question_on(screen(shown)) is None


@pytest.mark.parametrize(
    ("shown", "cursor_visible"),
    [
        (" Proceed?\n ¦\u276f 1. Yes\n   2. No", False),
        (" Proceed?\n \u276f 1. Yes\n   2. No\n¦", True),
        (" Proceed?\n > Yes\n   No¦", True),
        (f"╭{RULE}╮\n│ ● 1. Allow once\n│   2. No\n╰{RULE}╯\n¦", True),
        (f"Which?\n  1. Red\n\u276f 2. {DRAWN}Type something", False),
        (f"{RULE}\n> {DRAWN}\n  gpt\n  opus\n↑↓ to navigate", False),
        ("Select model        esc\n\n¦Search\n  opus", True),
        ("  two\n> one\n  2/2\n> ¦", True),
        ("Trust it?  Yes  No¦", True),
        ("Loading¦", False),
        (f" \u2834 Thinking (esc to cancel, 2s)\n{RULE}\n > {DRAWN}\n{RULE}", False),
        (f"{RULE}\n> ¦\n{RULE}\n  esc to interrupt", True),
    ],
)
def test_a_menu_takes_no_paste(shown, cursor_visible):
    assert dialogs.menu_on(screen(shown, cursor_visible=cursor_visible), is_bracketed=True)


@pytest.mark.parametrize(
    "shown", ["1\n2\n:¦", "1\n\x1b[7m(END)\x1b[m¦", "¦some text\n~\n~", "   <¦Go>   <Back>"]
)
def test_a_program_that_takes_letters_for_commands_gets_none(shown):
    assert dialogs.menu_on(screen(shown), is_bracketed=False)


@pytest.mark.parametrize(
    ("shown", "cursor_visible"),
    [
        (f"\u276f 1. Do this\n  2. Then that\n{RULE}\n\u276f {DRAWN}\n{RULE}\n ? for help", False),
        (f"> Press enter to confirm\n{RULE}\n{DRAWN}\n{RULE}\n~/work", False),
        (f"{RULE}\n > ¦  Type your message\n{RULE}", False),
        ("│ > \x1b[7mT\x1b[mry this │\n¦", False),
        ("  ┃\n  ┃  ¦Ask anything\n  ┃", True),
        ("> 1. one\n  2. two\n>>> ¦", True),
    ],
)
def test_an_input_box_takes_a_paste_whatever_was_said_above_it(shown, cursor_visible):
    assert not dialogs.menu_on(screen(shown, cursor_visible=cursor_visible), is_bracketed=True)


@pytest.mark.parametrize(
    ("shown", "ends_with", "holds_only"),
    [
        (f"{RULE}\n> Fix the parser now¦", True, True),
        (f"{RULE}\n│ > Fix the   │\n│   parser now¦ │", True, True),
        (f"{RULE}\n> Fix the parser now\n  ¦", True, True),
        (f"─── ↑ 5 more {RULE}\n  parser now¦", True, True),
        ("┃ Fix the      side bar\n┃ parser now¦", True, True),
        ("> [Pasted text #1]¦", True, True),
        ("> [Pasted Content 18 chars]¦", True, True),
        ("> [Pasted Content 900 chars]¦", True, False),
        ("> Please: Fix the parser now¦", True, False),
        ("> mine [Pasted text #1]¦", True, False),
        ("> Fix the parser now and¦", False, False),
        ("> Fix the parser now\n\n\n> ¦", False, False),
        ("> I know¦", False, False),
    ],
)
def test_a_text_is_seen_at_the_caret(shown, ends_with, holds_only):
    seen = [
        check(screen(shown), "Fix the parser now")
        for check in (carets.ends_with, carets.holds_only)
    ]
    assert seen == [ends_with, holds_only]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Close issue-11?", "Close issue-12?", False),
        ("rm -r a/b", "rm -r a b", False),
        ("sleep 3s", "sleep 5s", False),
        ("\u276f 1. Yes\n  2. No", "  1. Yes\n\u276f 2. No", True),
        ("> Yes\n  No", "  Yes\n> No", True),
        ("Run the\ntests?", "Run the tests?", True),
        ("Waiting (esc to cancel, 3s)", "Waiting (esc to cancel, 1m 4s)", True),
    ],
)
def test_dialogs_are_told_apart(one, other, is_same):
    assert (gist(one) == gist(other)) == is_same
