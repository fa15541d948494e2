"""Resumable parallel execution of `batch` and `series`."""
