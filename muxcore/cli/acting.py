"""`send`, `attach`, `abort`, `close` and `prune`."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

from muxcore.api import lookup
from muxcore.api.launching import Launch
from muxcore.cli import output
from muxcore.cli.looking import one_target, report


def send(args: argparse.Namespace) -> int:
    target = one_target(lookup.get(args.ref))
    text = _standard_input() if args.text == "-" else args.text
    with output.Progress("sending"):
        message = target.send(
            text, when_ready=args.when_ready, follow_up=args.follow_up, timeout=args.timeout
        )
    if args.json:
        output.print_json(message)
    else:
        print(f"{message.id} {output.paint(message.state, message.state)}")
    if message.deferred and not isinstance(target, Launch) and not target.run.status().owner:
        output.note(f"the run has no driver. To deliver it: muxcore resume {target.run.id}")
    if message.state == "delivered" or message.deferred:
        return 0
    fate = "is still queued" if message.state == "queued" else "will not be sent again"
    output.note(
        f"muxcore: the program was not seen to read the message, which {fate}. "
        f"Look at `muxcore capture {target.ref}`."
    )
    return 1


def _standard_input() -> str:
    """The text of a file as editors save it: with any line ends, and perhaps a byte-order mark."""
    from muxcore.messages.sending import LARGEST_MESSAGE

    # So far past the limit that endless input is refused, and never cut.
    data = sys.stdin.buffer.read(3 * LARGEST_MESSAGE)
    text = data.decode("utf-8-sig", errors="surrogateescape")
    return text.replace("\r\n", "\n").removesuffix("\n")


def attach(args: argparse.Namespace) -> int:
    one_target(lookup.get(args.ref)).attach()
    return 0


def abort(args: argparse.Namespace) -> int:
    handles = [lookup.get(ref) for ref in args.ref]
    with ThreadPoolExecutor(32) as pool:  # their grace periods run side by side
        list(pool.map(lambda handle: handle.abort(), handles))
    report(handles, args.json)
    return 0


def close(args: argparse.Namespace) -> int:
    handles = [lookup.get(ref) for ref in args.ref]
    for handle in handles:
        handle.close()
    if args.json:
        report(handles, as_json=True)
    return 0


def prune(args: argparse.Namespace) -> int:
    forgotten = lookup.prune(args.older_than)
    if args.json:
        output.print_json({"pruned": forgotten})
    else:
        print(f"forgot {len(forgotten)} record(s)")
    return 0
