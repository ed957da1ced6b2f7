"""General numerical methods that know nothing of sensors."""
