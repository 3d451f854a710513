"""Plans: their schema, and loading one."""
