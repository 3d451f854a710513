"""What a terminal makes of bytes: escape sequences, the screen, and plain text."""
