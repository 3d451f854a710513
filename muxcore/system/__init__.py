"""Everything that differs by operating system: processes, terminals, locks, paths and time."""
