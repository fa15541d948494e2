"""Output for review: result files, overlays, plots and the HTML report."""
