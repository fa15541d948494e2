"""Sources of candidate transforms for the global alignment."""
