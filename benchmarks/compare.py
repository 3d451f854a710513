"""Measures muxcore beside its peers, and prints medians and ratios. Name measures to run fewer."""

import sys
import time
import traceback

from browsing import web
from conversations import records
from costs import backlog, calls, waiting
from fleet import fleet, remote
from floods import floods, reading
from growth import history, one_job, tenfold
from launching import cold, fifty, gap, lag, startups, warm
from merging import merges
from playback import playback
from resting import imports, line, memory, watching
from sleeping import sleepers, waking
from talking import crowd, dialog, exits, send

MEASURES = {
    measure.__name__: measure
    for measure in (
        *(startups, lag, cold, warm, fifty, gap, waiting, calls),
        *(send, dialog, web, exits, crowd, records, sleepers, waking),
        *(floods, reading, playback, history, one_job, tenfold, backlog, merges),
        *(watching, memory, line, imports, remote, fleet),
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(MEASURES):
        sys.exit(f"no measure is called {min(unknown)}. Choose from: {', '.join(MEASURES)}.")
    failed = []
    for chosen in sys.argv[1:] or MEASURES:
        began = time.monotonic()
        try:
            for result in MEASURES[chosen]():
                print(result, flush=True)
        except Exception:  # the other measures are still worth having
            traceback.print_exc()
            failed.append(chosen)
        print(f"[{chosen} took {time.monotonic() - began:.0f} s]", flush=True)
    sys.exit(f"these measures failed: {', '.join(failed)}" if failed else 0)
