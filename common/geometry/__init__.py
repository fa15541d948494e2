"""Coordinates, control point grids and transforms, independent of any image class."""
