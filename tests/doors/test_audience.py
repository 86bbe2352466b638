"""Many subscribers on one chat's stream."""

import contextlib
import json

from tests.chats.shared import Chat


def test_every_subscriber_gets_each_line_once_wherever_it_joined_and_however_long_it_stalled(shared):
    chat = Chat(shared, "cat", confined=False)
    with contextlib.ExitStack() as stack:

        def subscribe(query):
            connection = stack.enter_context(contextlib.closing(shared.connect()))
            connection.request("GET", f"/api/chats/{chat.id}/stream{query}")
            rows = stack.enter_context(connection.getresponse())
            return (json.loads(row[6:]) for row in rows if row.startswith(b"data: "))

        chat.reply("first")
        stalled, keen, resumed = subscribe("?since=0"), subscribe(""), subscribe(f"?since={chat.lines()[1]['id']}")
        taken = []
        for message in ("a", "x" * 200_000, "b", "y" * 200_000, "c"):
            chat.reply(message)
            taken += [next(keen) for _ in range(3)]
        late = subscribe("")
        chat.reply("last")

        lines = chat.lines()
        assert taken + [next(keen) for _ in range(3)] == lines[3:]
        for subscriber, wanted in ((stalled, lines), (resumed, lines[2:]), (late, lines[-3:])):
            assert [next(subscriber) for _ in wanted] == wanted
