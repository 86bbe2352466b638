"""Events, state and rules. Pure: no Redis, clock, file or randomness."""
