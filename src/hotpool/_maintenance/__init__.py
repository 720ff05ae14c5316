"""When a pool's maintenance runs, and what it keeps track of."""
