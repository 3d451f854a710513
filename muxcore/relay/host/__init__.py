"""The process behind a relayed pane. It runs without muxcore, so its imports are relative."""
