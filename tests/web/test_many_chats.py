import re

from clawmini.core import limits
from tests.web.test_pages import Browser


def test_of_many_chats_the_list_has_the_latest_and_the_open_one_and_search_has_all(claw):
    names = [f"c{number:03}" for number in range(limits.WEB_CHATS_LISTED + 5)]
    for name in names:
        (claw.workspace.chats / name).mkdir()
    claw.reply("echo hi")
    browser = Browser(claw).log_in()

    def listed(page):
        return re.findall(r'<a href="/chats/\w+" data-chat="(\w+)"', page)

    page = browser.page(f"/chats/{names[-1]}")
    assert listed(page) == ["main", *names[: limits.WEB_CHATS_LISTED - 1], names[-1]]
    assert f'data-ids="main {" ".join(names)}"' in page
    assert f'href="?all">Show all {len(names) + 1} chats' in page
    assert listed(browser.page("/chats/main?all")) == ["main", *names]
