"""A stand-in for a coding agent, for `make demo`. It follows a script, and has no model.

Like a real agent, it answers a prompt, edits files, and keeps a record of each conversation.
`demo.py` has the manifest that tells muxcore how to start it and how to read that record.
"""

import argparse
import json
import time
from pathlib import Path


def take_turn(item: str, is_first: bool) -> dict[str, object]:
    """Do the work, and return the record of how the turn ended."""
    if is_first and item == "cheese":
        return {"limit": "The stand-in pretends to be at a usage limit.", "until": time.time() + 5}
    if is_first and item == "dates":
        return {"answer": "Fresh or dried?"}
    forgets_price = is_first and item == "bread"
    Path(f"shop/{item}.txt").write_text("price:\n" if forgets_price else "price: 3\n")
    return {"answer": f"Added {item}." if is_first else f"Finished {item}."}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--new", "--resume", dest="conversation", required=True)
    parser.add_argument("--prompt", required=True)
    arguments = parser.parse_args()
    record = Path.home() / f"{arguments.conversation}.jsonl"
    ending = take_turn(Path.cwd().name, is_first=not record.exists())
    usage = {"words": len(arguments.prompt.split()), "none": 0}
    with record.open("a") as file:
        for line in ({"prompt": arguments.prompt}, usage, ending):
            print(json.dumps(line), file=file)
    print("I am a stand-in, with no model:", ending)


if __name__ == "__main__":
    main()
