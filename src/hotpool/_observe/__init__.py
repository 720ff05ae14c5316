"""Statistics, and the messages of errors and log records."""
