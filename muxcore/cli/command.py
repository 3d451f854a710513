"""Carries out one command line, and turns whatever goes wrong into a message and an exit status."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence

from muxcore.cli import output, parser
from muxcore.cli.invocation import Invocation
from muxcore.errors import MuxcoreError
from muxcore.hints import Reader, worded_for
from muxcore.transports.dial import Ssh
from muxcore.transports.local import LocalTransport, Transport


class _Interrupted(MuxcoreError):
    exit_status = 130


def carry_out(words: Sequence[str], ssh: Ssh | None) -> int:
    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    try:
        if "_ARGCOMPLETE" in os.environ:
            from muxcore.cli.completion import complete

            complete(parser.build_parser())
        args = parser.parse(words)
        as_json = args.json
        if args.verbose:
            logging.basicConfig(format="%(relativeCreated)5d ms %(name)s: %(message)s")
            logging.getLogger("muxcore").setLevel(logging.DEBUG)
        cli = Invocation(args, _transports(args, ssh))
        with worded_for(_reader(args.hosts, args.state_dir)):
            status = parser.rendering_of(args.verb).handler(cli, parser.as_verb(args))
        sys.stdout.flush()
        return status
    except MuxcoreError as error:
        return output.fail(error, as_json)
    except KeyboardInterrupt:
        return output.fail(
            _Interrupted("interrupted. Nothing that had started was stopped."), as_json
        )
    except BrokenPipeError:
        output.silence(sys.stdout)
        return 141
    except OSError as error:
        return output.fail(MuxcoreError(f"{error}. Put that right, then try again."), as_json)


def _reader(hosts: Sequence[str], state_dir: str | None) -> Reader:
    """With several hosts, each words its own hints."""
    if hosts:
        return Reader(hosts[0], state_dir) if len(hosts) == 1 else Reader()
    return Reader(state_dir=state_dir and os.path.abspath(os.path.expanduser(state_dir)))


def _transports(args: argparse.Namespace, ssh: Ssh | None) -> list[Transport]:
    if args.fleet is not None:
        from muxcore.temporal.transport import TemporalTransport

        return [TemporalTransport(args.fleet)]
    if args.hosts:
        from muxcore.transports.ssh import SshTransport

        return [SshTransport(host, args.state_dir, ssh) for host in args.hosts]
    return [LocalTransport(args.state_dir)]
