"""The commands, built once for both packages."""
