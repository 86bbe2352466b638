"""A headless Chromium that runs inside an agent's sandbox, as one of the agent's own processes."""
