"""Some CLIs obey a Retry-After of any length. These lines are how the real ones tell of it."""

from clawmini.agents.drivers import DRIVERS

CODEX = {"type": "error", "message": "Reconnecting... 1/1 (exceeded retry limit, last status: 429 Too Many Requests)"}
OPENCODE = (
    'level=ERROR message="stream error" small=false mode=primary error.error="AI_APICallError: Too Many Requests"'
)


def test_a_wait_for_a_rate_limit_is_bounded_until_the_cli_goes_on():
    codex, opencode = DRIVERS["codex"].reader(), DRIVERS["opencode"].reader()

    codex.read(CODEX)
    opencode.read_complaint(OPENCODE)
    assert [(reader.fault.kind, reader.patience) for reader in (codex, opencode)] == [("rate_limit", 20)] * 2

    codex.read({"type": "item.completed", "item": {"type": "reasoning"}})
    opencode.read({"type": "step_start"})
    assert [(reader.fault, reader.patience) for reader in (codex, opencode)] == [(None, None)] * 2
