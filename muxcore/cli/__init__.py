"""The `muxcore` command. Each verb imports only what it uses."""

import gc
import logging
import os
import sys
from collections.abc import Sequence

from muxcore.cli import advice, output
from muxcore.errors import MuxcoreError


class _Interrupted(MuxcoreError):
    exit_status = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    as_json = "--json" in (words[: words.index("--")] if "--" in words else words)
    output.prepare_streams()
    ssh = None
    if "--host" in words:
        from muxcore.dialling import dial_early

        ssh = dial_early(words)
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    from muxcore.cli.parser import VERBS, build_parser, clients, parse

    try:
        if "_ARGCOMPLETE" in os.environ:
            from muxcore.cli.completion import complete

            complete(build_parser())
        args = parse(words)
        as_json = getattr(args, "json", False)
        advice.address_to(args.hosts, args.state_dir, VERBS)
        if args.verbose:
            logging.basicConfig(format="%(relativeCreated)5d ms %(name)s: %(message)s")
            logging.getLogger("muxcore").setLevel(logging.DEBUG)
        status: int = args.verb.handler(clients(args, ssh)[0], args)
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
    finally:
        if ssh and not ssh.is_in_use:
            ssh.cut()
