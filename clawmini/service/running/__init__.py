"""Running an agent: a turn, its attempts, and all that it is given."""
