"""What `muxcore doctor` checks. Its report is meant to be pasted in public."""
