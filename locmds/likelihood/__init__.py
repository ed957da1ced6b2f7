"""The likelihood of a network's readings, and the search for its maximum."""
