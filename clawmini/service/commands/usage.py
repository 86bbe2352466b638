"""/usage."""

import msgspec

from clawmini.core import usage_wording
from clawmini.service.commands import Call, Handling, saying, saying_refusals
from clawmini.service.runtime import Runtime
from clawmini.service.spending import usage

_USAGE = "Usage: /usage [DAYS] [AGENT]\nFor example /usage today, or /usage 30 main. It shows 7 days by default."
_DAYS = {"today": "1", "week": "7", "month": "30"}


@saying_refusals
async def handling(runtime: Runtime, call: Call) -> Handling:
    words = [_DAYS.get(word.lower(), word) for word in call.words]
    days = [word for word in words if word.isascii() and word.isdigit() and len(word) < 10]
    agents = [word for word in words if word not in days]
    if len(days) > 1 or len(agents) > 1 or agents == ["help"]:
        return saying(_USAGE)
    found = await usage.overview(runtime, int(days[0]) if days else usage.DEFAULT_DAYS, usage.Only(*agents))
    return saying(usage_wording.in_words(msgspec.to_builtins(found), as_tables=False))
