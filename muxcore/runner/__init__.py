"""The program in the pane. It runs as a script, without the rest of muxcore."""
