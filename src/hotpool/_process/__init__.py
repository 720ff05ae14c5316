"""What belongs to the whole process: forks, helper threads, registries and private directories."""
