"""Training and testing on MMEngine's Runner."""
