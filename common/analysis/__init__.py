"""Metrics and change maps of aligned images."""
