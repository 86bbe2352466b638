"""Reading, proving, exporting and erasing the log."""
