"""A stand-in for ssh, which runs the remote command here."""

import os

_SSH = """
shift $(($# - 3))  # which leaves the last option, the host and the command
[ "$2" = silent ] && exec sleep 600
[ -e ~/"down-$2" ] && { echo "no route to $2" >&2; exit 255; }
echo $$ >> ~/"connections-$2"
MUXCORE_STATE_DIR=~/"state-$2" exec sh -c "exec $3"
"""


def use_stand_in_ssh(sandbox):
    """Each host has a state directory. `silent` never answers; ~/down-HOST takes one down."""
    os.environ["MUXCORE_SSH"] = str(sandbox.script("stand-in-ssh", _SSH))
