"""Scenarios, and the deployments and readings drawn from them."""
