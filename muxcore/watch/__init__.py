"""`muxcore watch`: a live dashboard. Start at `app.py`."""
