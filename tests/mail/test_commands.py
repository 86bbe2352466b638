"""`mail add` and `calendar add`, given what people really type."""

import os
import subprocess

import pytest

from clawmini.core.mail_providers import servers_of
from tests.calendars.conftest import event, feed
from tests.mail.servers import PASSWORD
from tests.support.installation import CLAWMINI


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("mail add --address ann", "--address: write one address"),
        ("mail add --address ann@example.com --imap imaps://example.com", "--imap: write the server like"),
        ("mail add --address ann@example.com --imap example.com --smtp example.com:0", "--smtp: write the server like"),
        ("calendar add new --caldav ftp://example.com --user ann", "--caldav: write the address like"),
        ("calendar add new --ics ftp://example.com/a.ics", "starts with https:// or webcal://"),
        ("calendar add new --ics a.ics --user ann", "--user is for caldav calendars"),
        ("calendar add new --ics - --remind-before 10", "write 10m"),
        ("calendar add new --ics - --remind-before soon", "--remind-before: 'soon' is not a duration"),
        ("calendar add new --ics - --remind-in main", "needs --remind-before"),
        ("calendar add new --ics - --remind-before 5m --remind-in mian", "no chat 'mian'"),
    ],
)
def test_a_wrong_flag_is_named(shared, line, said):
    assert said in shared.run(*line.split(), code=1).stderr


def test_a_file_may_be_given_as_an_address(shared):
    path = shared.write("my days.ics", feed(event("tea", "21000101T1600")))

    added = shared.json("calendar", "add", "days", "--ics", path.as_uri())

    assert added["settings"]["ics"] == str(path)
    assert "--user is for caldav" in shared.run("calendar", "login", "days", "--user", "ann", code=1).stderr
    shared.api("DELETE", "/api/accounts/days")


def test_on_a_terminal_a_typo_is_asked_for_again(shared, ann, servers):
    imap, smtp = servers.at["imap", "implicit"], servers.at["smtp", "implicit"]
    answers = ["main", "ann", ann.address, f"imaps://{imap}", imap, smtp, "", ""]
    command = [CLAWMINI, "mail", "add", "typed", "--ca-file", servers.ca_file, "--password-env", "WORD"]
    keyboard, terminal = os.openpty()
    os.write(keyboard, "\n".join(answers).encode())
    env = {**shared.env, "WORD": PASSWORD}

    done = subprocess.run(
        command, cwd=shared.root, env=env, stdin=terminal, capture_output=True, text=True, check=False, timeout=60
    )

    os.close(keyboard)
    os.close(terminal)
    assert done.stderr.count("That will not do") == 2
    assert "May read it without asking: main" in done.stdout
    shared.api("DELETE", "/api/accounts/typed")


def test_a_series_includes_its_last_date_and_outlooks_name_for_utc_is_known(shared):
    series = event("series", "21000101T2200", "RRULE:FREQ=DAILY;UNTIL=21000102")
    utc = event("utc", "21000105T1200").replace("Europe/Berlin", '"tzone://Microsoft/Utc"')
    shared.run("calendar", "add", "odd", "--ics", shared.write("odd.ics", feed(series, utc)))

    listed = shared.json("calendar", "list", "odd", "--from", "2099-12-31", "--to", "2100-01-09")

    assert [it["title"] for it in listed] == ["series", "series", "utc"]
    shared.api("DELETE", "/api/accounts/odd")


@pytest.mark.parametrize(
    ("given", "servers"),
    [
        (("ann@example.com", None, None, None), (None, None)),
        (("ann@AOL.com", None, None, "none"), ("imap.aol.com:993", "none")),
        (("ann@aol.com", None, "example.com", None), ("example.com", None)),
        (("ann@aol.com", "zoho", "example.com", None), ("example.com", "smtp.zoho.com:465")),
        (("ann@outlook.com", "", "Zoho", ""), ("imap.zoho.com:993", "smtp.zoho.com:465")),
    ],
)
def test_a_named_server_wins_over_the_provider_and_that_over_the_address(given, servers):
    assert servers_of(*given) == servers
