"""Discord, on discord.py."""

TOKEN_SOURCE = (
    "Make an application at https://discord.com/developers/applications.\n"
    "On its Bot page, turn on Message Content Intent, and press Reset Token."
)
PAIRING_QUERY = None  # Its link only invites the bot.
