"""The guard's decision, wherever a running turn meets it."""
