"""The HTTP API, which runs the whole pipeline for uploaded images."""
