"""Monte-Carlo studies: sweeps, workers and summaries."""
