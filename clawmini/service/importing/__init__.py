"""Taking over what a TypeScript clawmini left in the workspace. Its files are read, and never changed."""
