"""Statistics, and the words of errors and log records."""
