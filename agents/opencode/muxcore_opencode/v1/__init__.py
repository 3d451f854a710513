"""What only version 1 needs."""
