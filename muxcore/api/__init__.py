"""The blocking Python API. `muxcore` exports its names."""
