"""A pool's options: their rules, and reading them from text."""
