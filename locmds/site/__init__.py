"""Planning, calibrating and watching a site."""
