"""Readers and writers for images, tables, dates, points and fields."""
