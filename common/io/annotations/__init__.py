"""Outlines and other shapes in JSON files, with one module for each format."""
