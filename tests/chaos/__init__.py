"""Three pools run mixed jobs while they, their network and their Redis are broken at random."""
