"""Questions put to the log. Nothing here appends an event or causes an effect."""
