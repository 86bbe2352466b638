"""The web app in real Chromium."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from clawmini.core import limits
from tests.browser import chromium
from tests.browser.chromium import say
from tests.chats.shared import Chat
from tests.drivers.fake import FakeAgent
from tests.support.processes import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

_AXE = """async () => {
    const { violations } = await axe.run({ resultTypes: ["violations"], preload: false });
    return violations.filter((found) => ["serious", "critical"].includes(found.impact))
        .flatMap((found) => found.nodes.map((node) => `${found.id}: ${node.html.slice(0, 200)}`));
}"""
_TOO_WIDE = """() => [document.documentElement, ...document.querySelectorAll("main, .scroller, dialog")]
    .filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.tagName)"""


@pytest.fixture(scope="module")
def desktop(browser, claw):
    """A new profile is costly, so the tests share this one."""
    return chromium.log_in(browser, claw, **chromium.DESKTOP)


@pytest.fixture
def page(request, browser, claw):
    is_phone = getattr(request, "param", None) == "phone"
    page = chromium.log_in(browser, claw, **chromium.PHONE) if is_phone else request.getfixturevalue("desktop")
    yield page
    complaints = page.complaints[:]
    for tab in page.context.pages:
        if is_phone or tab is not page:
            tab.close()
        else:  # A page that was left open would go on asking, and complain of the next test's restart.
            tab.goto("about:blank")
    page.context.clear_cookies(name="debug")
    page.complaints.clear()
    for waiting in claw.api("GET", "/api/requests"):
        claw.api("POST", f"/api/requests/{waiting['id']}/reject")
    assert complaints == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def until_still(page):
    """What a turn adds moves the transcript, and a click whose target moves before the button is up is lost."""
    expect(page.locator("#working")).to_be_empty()


def check_access(page, theme="light"):
    page.wait_for_load_state()
    if not page.evaluate("'axe' in window"):
        page.evaluate(Path(chromium.installed()[1]).read_text())
    page.emulate_media(color_scheme=theme)
    assert page.evaluate(_AXE) == [], (page.url, theme)
    assert page.evaluate(_TOO_WIDE) == [], page.url


def forgive(page, *causes):
    """Chromium itself logs each request that fails."""
    page.complaints[:] = [said for said in page.complaints if not any(cause in said for cause in causes)]


@pytest.mark.parametrize(("page", "theme"), [("phone", "light"), ("desktop", "dark")], indirect=["page"])
def test_from_login_to_receipt_and_through_a_restart(page, theme, claw):
    chat = Chat(claw)
    name, replies = f"{chat.id}.txt", page.locator("#items .message.agent .prose")
    page.goto(f"/chats/{chat.id}")
    page.locator("#picker").set_input_files({"name": name, "mimeType": "text/plain", "buffer": b"as it was\r\n"})
    say(page, "echo '**got it**'; exit")
    expect(replies.locator("strong")).to_have_text("got it")
    expect(page.get_by_role("link", name=name)).to_be_visible()

    say(page, f"clawmini-lite request promote-file --file f=$(find . -name {name}) -- '{{{{f}}}}'")
    card = page.get_by_role("article")
    expect(card).to_contain_text("as it was")
    expect(page).to_have_title(f"(1) {chat.id} · clawmini")
    expect(replies).to_have_count(2)
    until_still(page)
    press(card, "Edit…")
    card.get_by_label("File f").fill("as I want it\n")
    check_access(page, theme)
    press(card, "Approve as edited")
    expect(card).to_contain_text("Edited and approved by you in the web app")
    expect(card.locator(".badge")).to_have_text("Done")
    assert (claw.root / "shared" / name).read_bytes() == b"as I want it\r\n"
    expect(page).to_have_title(f"{chat.id} · clawmini")
    chat.settle()
    expect(replies).to_have_count(3)
    assert page.complaints == []

    box = page.get_by_role("textbox", name="Message")
    box.fill("echo a draft")
    claw.down()
    expect(page.get_by_text("Not connected")).to_be_visible()
    press(page, "Send")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.context.set_offline(True)
    claw.up()
    chat.reply("echo meanwhile")
    page.context.set_offline(False)
    expect(replies.last).to_have_text("meanwhile")
    expect(page.get_by_text("Not connected")).to_be_hidden()
    press(page, "Send")
    expect(replies.last).to_have_text("a draft")
    said = [f"line-{line['id']}" for line in chat.lines() if line["role"] in ("user", "agent")]
    assert page.locator("#items .message").evaluate_all("all => all.map(it => it.id)") == said
    forgive(page, "net::ERR_")

    box.fill("still a draft")
    card.get_by_role("link", name="Receipt").click()
    page.wait_for_url(lambda address: "/chats/" not in address)
    expect(page.get_by_role("main")).to_contain_text("as I want it")
    check_access(page, theme)
    page.get_by_role("link", name="Chat", exact=True).click()
    expect(box).to_have_value("still a draft")


def test_every_page_is_accessible_in_both_themes_and_widths(page, claw):
    chat = Chat(claw)
    (chat.directory / "reply").write_text("# Plan\n[a link](https://example.com)\n```sh\nls\n```\n|a|b|\n|-|-:|\n|1|2|")
    chat.reply("clawmini-lite tool Read '{}'; cat reply")
    chat.send("clawmini-lite propose sandbox add network.allowedDomains docs.example.com; false")
    page.goto("/approvals")
    pages = page.get_by_role("navigation", name="Pages").locator("a").evaluate_all("all => all.map(a => a.pathname)")
    assert len(pages) == 7

    addresses = [f"/chats/{chat.id}", *pages[1:], "/login"]
    for address in addresses:
        assert page.goto(address).ok, address
        for screen, theme in ((chromium.PHONE, "dark"), (chromium.DESKTOP, "light")):
            page.set_viewport_size(screen["viewport"])
            check_access(page, theme)
        tabs = page.locator(".tabs a:not([aria-current])").evaluate_all("all => all.map(a => a.pathname)")
        addresses += [tab for tab in tabs if tab not in addresses]


def test_a_reply_shows_as_it_is_written_and_can_be_stopped(page, claw):
    agent = FakeAgent(claw, "writer")
    page.goto("/chats/writer")
    expect(page.get_by_text("Say something to begin")).to_be_visible()
    say(page, "init(); wait_for('go'); delta('So **far** good. '); wait_for('gate'); result('All *done*.')")
    expect(page.locator("#working")).to_have_text("Working")
    (agent.directory / "go").touch()
    expect(page.locator("#draft .prose strong")).to_have_text("far")
    page.reload()
    expect(page.locator("#draft .prose strong")).to_have_text("far")
    (agent.directory / "gate").touch()
    expect(page.locator("#items em")).to_have_text("done")
    expect(page.locator("#draft")).to_be_hidden()

    say(page, "init(); wait_for('never')")
    eventually(lambda: claw.state("writer")["running"])
    press(page, "Stop")
    expect(page.locator("#working")).to_be_empty()
    assert claw.events("TurnEnded", "writer")[-1]["event"]["outcome"] == "stopped"


def test_a_new_chat_commands_files_and_debug(page, claw, tmp_path):
    page.goto("/chats/main")
    press(page, "New chat")
    name = page.get_by_label("Name")
    name.fill("two words")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("not a valid chat id")
    expect(name).to_have_value("two words")
    expect(name).to_have_attribute("aria-invalid", "true")
    check_access(page)
    forgive(page, "status of 400")
    name.fill("fresh")
    page.get_by_label("Agent").select_option("main")
    name.press("Enter")
    page.wait_for_url("**/chats/fresh")

    box = page.get_by_role("textbox", name="Message")
    box.press_sequentially("/pe")
    expect(page.get_by_role("option")).to_contain_text(["/pending", "/permissions"])
    for key in ("ArrowDown", "ArrowUp", "Tab"):
        box.press(key)
    expect(box).to_have_value("/pending ")
    box.press("Enter")
    expect(page.locator(".notice")).to_have_count(1)

    with (tmp_path / "huge.bin").open("wb") as huge:
        huge.truncate(limits.ATTACHMENT_BYTES + 1)
    page.locator("#picker").set_input_files(tmp_path / "huge.bin")
    expect(page.get_by_role("alert")).to_contain_text("huge.bin is over the limit of 25 MiB")

    page.screenshot(path=claw.root / "main" / "real.png", clip={"x": 0, "y": 0, "width": 40, "height": 40})
    claw.write("main/false.png", "<svg xmlns='http://www.w3.org/2000/svg'/>")
    tools = "clawmini-lite tool Read a; clawmini-lite tool Write b"
    say(page, f"{tools}; clawmini-lite reply Here -f real.png -f false.png; echo NO_REPLY_NECESSARY")
    expect(page.get_by_role("img", name="real.png")).to_have_js_property("naturalWidth", 40)
    until_still(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="false.png").click()
    assert download.value.path().read_text().startswith("<svg")
    expect(page.get_by_text("2 tool calls: Read, Write")).to_be_visible()
    expect(page.locator(".step").first).to_be_hidden()

    claw.settle("fresh")
    expect(page.locator(".debug")).to_have_count(0)
    page.get_by_role("switch", name="Debug").check()
    expect(page.locator(".debug")).to_contain_text("Sent.\nNO_REPLY_NECESSARY")


def test_older_messages_come_by_scrolling_and_by_search(page, claw):
    chat = Chat(claw, "cat", confined=False)
    for number in range(25):
        chat.reply(f"note number {number}.")
    page.goto(f"/chats/{chat.id}")
    bubbles = page.locator(".bubble")
    expect(bubbles.last).to_be_in_viewport()
    assert bubbles.count() < 25

    def has_all():
        page.get_by_role("region", name="Messages").evaluate("it => it.scrollTop = 0")
        return bubbles.count() >= 25

    eventually(has_all, 120)
    assert bubbles.all_inner_texts() == [f"note number {number}." for number in range(25)]

    press(page.get_by_role("main"), "Search")
    page.get_by_role("searchbox").fill("NOTE 14.")
    page.keyboard.press("Enter")
    expect(page.locator("#search").get_by_role("status")).to_have_text(re.compile(r"\d found\."))
    page.get_by_role("link", name=f"You in {chat.id}").click()
    expect(page.locator(".found")).to_contain_text("note number 14.")
    expect(page.locator(".found")).to_be_in_viewport()
    press(page, "Latest")
    expect(bubbles.last).to_have_text("note number 24.")


def test_the_inbox_follows_answers_from_other_doors(page, claw):
    chat = Chat(claw)
    page.goto("/approvals")
    expect(page.get_by_text("Nothing is waiting for you")).to_be_visible()
    chat.reply("clawmini-lite propose sandbox add network.allowedDomains api.example.com")
    stale = claw.ask("run-host -- --command true", chat.id)
    expect(page).to_have_title("(2) Approvals · clawmini")
    proposal, other = page.get_by_role("article").filter(has_text="sandbox.json"), page.get_by_label(f"Request {stale}")
    expect(proposal.locator(".diff .added").filter(has_text="api.example.com")).to_be_visible()

    press(other, "Edit…")
    other.get_by_role("textbox", name="Argument 2").fill("my own words")
    press(proposal, "Reject…")
    proposal.get_by_label("Reason").fill("Not that one")
    claw.api("POST", f"/api/requests/{stale}/reject")
    page.keyboard.press("Enter")
    expect(proposal).to_contain_text("Reason: Not that one")
    expect(other).to_contain_text("Rejected by you in the terminal")
    expect(other.get_by_role("textbox", name="Argument 2")).to_have_value("my own words")


def test_more_tabs_than_a_browser_has_connections_all_stay_live(page, claw):
    chat = Chat(claw)
    tabs = [page, *(page.context.new_page() for _ in range(6))]
    for tab in tabs:
        tab.goto(f"/chats/{chat.id}")
    say(page, "echo to everybody")
    for tab in tabs:
        expect(tab.locator("#items .prose")).to_have_text("to everybody")
