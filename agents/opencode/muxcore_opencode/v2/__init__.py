"""What only version 2 needs."""
