"""The web app. Its pages call the same use cases as every other door."""
