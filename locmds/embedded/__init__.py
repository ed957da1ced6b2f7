"""One tag against fixed anchors: in Python, on a stream, and as C."""
