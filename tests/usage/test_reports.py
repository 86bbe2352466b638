"""`/usage`, `clawmini usage` and subscription windows."""

import json

import pytest

from clawmini.agents.drivers import subscriptions
from clawmini.core.events import Window
from clawmini.sandbox.files import Confined
from tests.drivers.fake import FakeAgent

LATER = 4_000_000_000


def test_what_no_backend_reported_is_unknown_in_every_form(shared, name):
    shared.add_agent(name)
    shared.reply("true", name)

    total = shared.json("usage", "-a", name)["total"]

    assert [total[key] for key in ("runs", "inputTokens", "outputTokens", "cost")] == [1, None, None, None]
    assert f"- {name}: 1 run, tokens unknown, cost unknown" in shared.reply(f"/usage today {name}", name)
    assert not [entry for entry in shared.events("BudgetCharged") if entry["event"]["agent"] == name]


def test_sums_filters_and_windows_survive_a_rebuild(shared, name):
    agent = FakeAgent(shared, name)
    windows = {"five_hour": {"utilization": 0.24, "resetsAt": LATER}, "seven_day": {"utilization": 1, "resetsAt": 5}}
    limits = f"put(type='rate_limit_event', rate_limit_info={ {'unifiedWindows': windows} })"
    agent.reply(f"{limits}; answer('a', usage={{'input_tokens': 1200, 'output_tokens': 5}}, total_cost_usd=0.25)")
    agent.reply("answer('b')")

    shown = shared.run("usage", "-a", name, "--by", "model").stdout

    assert "2 runs, 1,200+ tokens in, 5+ out, cost at least $0.25" in shown
    rows = [line.split() for line in shown.splitlines()]
    assert ["its-own", "1", "1,200", "0", "5", "$0.25"] in rows
    assert ["unknown", "1", *["unknown"] * 4] in rows
    assert "By day" not in shown
    assert ["By day" in shared.run("usage", "-a", name, "--days", days).stdout for days in "12"] == [False, True]
    assert "1<=x<=366" in shared.run("usage", "--help").stdout
    assert "five-hour: 76% left, resets 2096-10-02 21:06" in shown
    assert "weekly: unknown since its reset" in shown
    path = f"/api/usage?agent={name}"
    before = shared.api("GET", path)
    assert [shared.api("GET", f"{path}&{only}")["total"]["runs"] for only in ("model=ITS", "kind=job")] == [1, 0]
    shared.run("audit", "rebuild")
    assert shared.api("GET", path) == before


@pytest.mark.parametrize(
    ("words", "fix"), [("mian", "Did you mean 'main'?"), ("0", "from 1 to 366"), ("1 2", "/usage [DAYS] [AGENT]")]
)
def test_a_wrong_word_gets_the_fix(shared, words, fix):
    assert fix in shared.reply(f"/usage {words}")


@pytest.mark.parametrize(
    ("info", "windows"),
    [
        ({"status": "allowed", "rateLimitType": "five_hour", "resetsAt": 7}, [Window("five_hour", None, 7000)]),
        ({"status": "rejected", "rateLimitType": "seven_day"}, [Window("seven_day", 1)]),
        ({"rateLimitType": "five_hour", "utilization": "nan", "resetsAt": 10**400}, [Window("five_hour")]),
        ({"rateLimitType": "<b>Free text</b>", "utilization": 0.5}, []),
    ],
)
def test_claude_code_may_give_no_figure(info, windows):
    assert list(subscriptions.of_claude(info)) == windows


@pytest.mark.parametrize(
    ("note", "windows"),
    [
        ({"X-Quota-Snapshot-Chat": "ent=50&rem=20&rst=soon"}, [Window("chat", 0.8)]),
        ({"x-quota-snapshot-chat": "ent=-1&rem=100"}, []),
        ({"x-codex-secondary-used-percent": "0", "x-codex-secondary-window-minutes": "0"}, []),
        ({"x-quota-snapshot-chat": 5}, []),
        ([], []),
    ],
)
def test_a_note_of_headers_is_read_once_and_not_trusted(tmp_path, note, windows):
    (tmp_path / ".clawmini-subscription.json").write_text(json.dumps(note))

    assert [subscriptions.noted(Confined(tmp_path)) for _ in range(2)] == [windows, []]
