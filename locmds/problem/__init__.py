"""The least-squares problem behind the fit, the covariance and the bound."""
