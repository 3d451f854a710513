"""Records and the rules by which they change. Nothing here does any I/O."""
