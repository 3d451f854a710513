"""What a program prints to a terminal: escape sequences, plain text, and an emulator."""
