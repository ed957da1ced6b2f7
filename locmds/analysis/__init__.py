"""What can be said about positions: bounds, verdicts and scores."""
