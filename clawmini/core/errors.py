"""Failures that a person can act on. Each message names the cause and the fix, and is shown without a traceback."""


class Refused(Exception):
    """What was asked cannot be done as given.

    Advice should hold at every door. A command or a flag in brackets, as in "Choose another name (--name).", is left
    out in the web app.
    """


class NotFound(Refused):
    pass


class Unauthorized(Refused):
    """The caller has not shown who they are."""


class Forbidden(Refused):
    pass


class Conflict(Refused):
    """Somebody else got there first."""


class NeedsConfirmation(Conflict):
    """It is done if it is asked for again with the user's yes."""


class TooLarge(Refused):
    pass


class Full(Refused):
    pass


class SettingsError(Refused):
    pass


class Unavailable(Refused):
    """The log cannot be read or written just now. Trying again later may work."""


class Damaged(Refused):
    """A stream failed its checks, and runs nothing until the user accepts the loss."""

    def __init__(self, stream: str, finding: str) -> None:
        super().__init__(
            f"The log is damaged: {finding}. Nothing runs in {stream} until you put the data back, "
            "or look with `clawmini audit verify` and go on with `clawmini audit accept-loss`."
        )
        self.stream = stream
        self.finding = finding
