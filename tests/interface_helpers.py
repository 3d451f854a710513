"""Running the real command line."""

import json
import subprocess


def cli(*words, **options):
    done = subprocess.run(["muxcore", *map(str, words)], capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr
    return done


def cli_json(verb, *words):
    done = cli(verb, "--json", *words)
    return done.returncode, json.loads(done.stdout)


def until_released(sandbox, name="go", status=0):
    """A command that ends, with `status`, once the test writes the file `name`."""
    return ["sh", "-c", f"until [ -e {sandbox.home / name} ]; do sleep 0.02; done; exit {status}"]
