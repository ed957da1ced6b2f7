"""First layouts, made from the readings alone."""
