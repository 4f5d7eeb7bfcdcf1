"""Each stage is a function of the visit and of the time by which it must end."""
