"""How something went, and how it would go under other rules, in words. The terminal and the web app say the same."""

_BEFORE = {
    "ask": "you were asked",
    "unasked": "it ran unasked",
    "allowed": "it was allowed",
    "staged": "it was handed to you",
    "refused": "it was refused",
}
_AFTER = {
    "ask": "you would be asked",
    "unasked": "it would go ahead unasked",
    "no_such_policy": "there would be no such policy",
    "allowed": "it would be allowed",
    "staged": "it would be handed to you",
    "refused": "it would be refused",
}
_ANSWERS = {"approved": " and approved it", "edited": " and edited it first", "rejected": " and rejected it"}


def then_and_now(before: str, answer: str | None, after: str, note: str) -> str:
    answered = _ANSWERS.get(answer or "", "") if before in ("ask", "staged") else ""
    now = "" if after == "unknown" else f" Now {_AFTER.get(after, after)}."
    remark = f" {note[0].upper()}{note[1:]}." if note else ""
    return f"Then {_BEFORE.get(before, before)}{answered}.{now}{remark}"
