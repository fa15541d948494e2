"""Joining many views: overlap graph, bundle adjustment, compositing and blending."""
