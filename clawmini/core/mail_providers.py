"""The servers of the large mail providers, and where each hands out app passwords."""

from typing import NamedTuple

from clawmini.core.errors import Refused


class Provider(NamedTuple):
    domains: tuple[str, ...]
    imap: str
    smtp: str
    passwords: str


PROVIDERS = {
    "gmail": Provider(
        ("gmail.com", "googlemail.com"),
        "imap.gmail.com:993",
        "smtp.gmail.com:465",
        "https://myaccount.google.com/apppasswords, once 2-Step Verification is on",
    ),
    "icloud": Provider(
        ("icloud.com", "me.com", "mac.com"),
        "imap.mail.me.com:993",
        "smtp.mail.me.com:587",
        "https://account.apple.com, under Sign-In and Security",
    ),
    "fastmail": Provider(
        ("fastmail.com", "fastmail.fm"),
        "imap.fastmail.com:993",
        "smtp.fastmail.com:465",
        "https://app.fastmail.com, under Settings, Privacy & Security",
    ),
    "yahoo": Provider(
        ("yahoo.com", "ymail.com", "rocketmail.com"),
        "imap.mail.yahoo.com:993",
        "smtp.mail.yahoo.com:465",
        "https://login.yahoo.com/account/security",
    ),
    "aol": Provider(("aol.com",), "imap.aol.com:993", "smtp.aol.com:465", "https://login.aol.com/account/security"),
    "zoho": Provider(
        ("zoho.com", "zohomail.com"),
        "imap.zoho.com:993",
        "smtp.zoho.com:465",
        "https://accounts.zoho.com, under Security. Turn on IMAP in the mail settings too",
    ),
}
_MICROSOFT = ("outlook.com", "hotmail.com", "live.com", "msn.com")


def _provider_of(address: str) -> Provider | None:
    domain = address.rpartition("@")[2].lower()
    if domain in _MICROSOFT:
        raise Refused(
            f"Microsoft takes no app passwords for {domain}, and clawmini has no OAuth for mail. "
            "Forward that mail to another provider, or add an integration for it (`clawmini integrations add`)."
        )
    return next((provider for provider in PROVIDERS.values() if domain in provider.domains), None)


def servers_of(address: str, provider: str | None, imap: str | None, smtp: str | None) -> tuple[str | None, str | None]:
    """The IMAP and the SMTP server. One that is named wins over a provider's, and that over what the address tells."""
    if imap and imap.lower() in PROVIDERS:
        provider, imap = imap.lower(), None
    preset = PROVIDERS.get(provider or "") or (None if imap else _provider_of(address))
    return (imap or preset.imap, smtp or preset.smtp) if preset else (imap, smtp)
