"""Anchors that are moved, swapped or faulty: suspect, screen, weigh and mend."""
