"""How much less likely than the best an explanation may be and still count."""

# In -2 ln of the odds, so 1 to 245. The wrong one of two minima wins by more with a chance of at
# most Phi(-sqrt(11)), or 1 in 2,000, whatever the geometry.
AS_GOOD = 11.0
