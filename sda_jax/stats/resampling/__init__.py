"""P-values by permutations and by flips of signs."""
