"""What belongs to the whole process: forks and helper threads."""
