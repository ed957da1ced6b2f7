"""Pages that open in a browser, with no network and no server."""
