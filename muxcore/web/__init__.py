"""`muxcore web`: a page for a phone or a second screen. Start at `server.py`."""
