"""What is fitted besides positions: variances, shared errors and outliers."""
