"""Telegram, on the Bot API with long polling."""

TOKEN_SOURCE = "Open https://t.me/BotFather and send /newbot. It answers with a token."
PAIRING_QUERY = "?start="
