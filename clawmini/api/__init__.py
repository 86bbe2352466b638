"""The HTTP doors. They translate, and hold no rules."""
