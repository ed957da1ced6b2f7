"""From readings to positions with a covariance and a verdict."""
