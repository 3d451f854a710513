"""The small programs that tests launch."""

# A stand-in for an agent's full-screen editor. It shows the end of its draft, and logs each
# submitted text as a line of JSON.
EDITOR = r"""
import codecs, json, os, sys, time, tty

log, *options = sys.argv[1:]
def hold(option):
    while option in options and not os.path.exists(os.path.expanduser(f"~/{option}")):
        time.sleep(0.01)

hold("start")
tty.setraw(0)  # which discards what was typed before
os.write(1, b"\x1b[?2004heditor is up\r\n")
hold("read")
decode = codecs.getincrementaldecoder("utf-8")().decode
pending = draft = ""
pasted_at = 0
while data := os.read(0, 65536):
    with open(log + ".raw", "ab") as file:
        file.write(data)
    hold("read-on")
    pending += decode(data)
    while pending:
        if pending.startswith("\x1b"):
            if "\x1b[201~" not in pending:
                break
            pasted, _, pending = pending.removeprefix("\x1b[200~").partition("\x1b[201~")
            draft, pasted_at = draft + pasted, time.monotonic()
            continue
        key, pending = pending[0], pending[1:]
        if key == "\x15":
            draft = ""
        elif key != "\r":
            draft += f"<key {key}>"
        elif time.monotonic() - pasted_at < 0.12:
            draft += "\n"
        else:
            with open(log, "a") as file:
                print(json.dumps(draft), file=file)
            if draft == "quit":
                os.write(1, b"\x1b[?2004l")
                sys.exit()
            draft = ""
    os.write(1, ("\r\x1b[K> " + " ".join(draft[-30:].split())).encode())
"""

# A stand-in for an agent's one-shot mode: it logs its last argument.
NOTE = r"""
import json, sys

with open(sys.argv[1], "a") as file:
    print(json.dumps(sys.argv[-1]), file=file)
"""


PYTHON_PROGRAMS = {
    "editor": EDITOR,
    "note": NOTE,
    "flush": "import termios\ntermios.tcflush(open('/dev/tty'), termios.TCIFLUSH)",
    # A full-screen program, which no key should ever reach.
    "bystander": """
import os, tty
tty.setraw(0, tty.TCSANOW)
with open(os.path.expanduser("~/harm"), "ab", buffering=0) as harm:
    while data := os.read(0, 99):
        harm.write(data)
""",
    # Notes its start, then every key up to a "!", on which it exits with status 0.
    "witness": """
import os, pickle, signal, sys, tty
signal.signal(signal.SIGINT, signal.SIG_DFL)
tty.setcbreak(0, tty.TCSANOW)
home, pid = os.path.expanduser("~"), os.getpid()
facts = {"argv": list(map(os.fsencode, sys.argv[1:])), "cwd": os.getcwd(), "env": dict(os.environ)}
with open(f"{home}/draft{pid}", "wb") as draft:
    pickle.dump(facts, draft)
os.rename(draft.name, f"{home}/start{pid}-{os.urandom(4).hex()}")
with open(f"{home}/stray", "ab", buffering=0) as stray:
    while (key := os.read(0, 1)) not in (b"!", b""):
        stray.write(key)
""",
}
SHELL_PROGRAMS = {
    "await": 'until [ -e "$HOME/$1" ]; do sleep 0.02; done',
    "log": 'echo "$1" >> ~/log; echo "output of $1"',
    # Logs its name, and runs until `release` gives it a status.
    "hold": 'echo $$ > ~/"pid-$1"; log "$1"\n'
    'until [ -s ~/"release-$1" ]; do sleep 0.05; done; exit "$(cat ~/"release-$1")"',
}
