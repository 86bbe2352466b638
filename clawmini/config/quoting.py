"""The little that clawmini needs to know of shell syntax."""


def quoting_at(shell_text: str, position: int) -> str:
    """The quote that is open at a position, or an empty string."""
    quote, escaped = "", False
    for character in shell_text[:position]:
        if escaped:
            escaped = False
        elif character == "\\" and quote != "'":
            escaped = True
        elif character in "'\"" and quote in ("", character):
            quote = "" if quote else character
    return quote
