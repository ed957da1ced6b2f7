"""One tag's fix in fixed memory, in Python and as C."""
