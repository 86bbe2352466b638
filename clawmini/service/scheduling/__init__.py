"""What starts by the clock: jobs, routines and the session timeout."""
