"""The outside world that the assistant can know of: what each part observes."""
