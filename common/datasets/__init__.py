"""Which images belong together: pairs, FIRE, visits, discovery and the demo."""
