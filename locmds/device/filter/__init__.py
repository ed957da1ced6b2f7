"""The causal filter of one tag, in the part of Python that `translate` prints as C."""
