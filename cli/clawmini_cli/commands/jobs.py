"""`clawmini jobs`."""

import sys
from typing import Any

import click

from clawmini.core.errors import Refused
from clawmini_cli import completions
from clawmini_cli.client import Client, route
from clawmini_cli.output import json_option, say, show_json, show_list, warn

_PAUSED = {"user": "paused", "agent": "paused by its agent", "failing": "paused, because it keeps failing"}
_NAMED_AT_MOST = 10

chat_option = click.option("-c", "--chat", shell_complete=completions.chats, metavar="ID", help="Use this chat.")
job_argument = click.argument("job", metavar="ID")


def _call(method: str, chat: str | None, path: str = "", *parts: str, body: Any = None, **query: object) -> Any:
    client = Client()
    return client.call(method, route("/api/chats/{}/cron" + path, client.chat(chat), *parts, **query), body)


def _when(job: dict[str, Any]) -> str:
    if job["paused"]:
        return _PAUSED[job["pausedBy"]]
    return f"next run {job['nextRun']} ({job['tz']})" if job["nextRun"] else "no further run"


def _line(job: dict[str, Any]) -> str:
    ((kind, value),) = job["schedule"].items()
    facts = [_when(job)]
    facts.append(f"last result: {job['lastResult']}, {job['lastResultAt']}" if job["lastResult"] else "not run yet")
    facts += [f"{job['missed']:,} missed"] if job["missed"] else []
    facts += [f"added by the agent {job['agentId']}"] if job["addedBy"] == "agent" else []
    return f"- {job['id']} ({kind}: {value})\n  {'; '.join(facts)}"


@click.group()
def jobs() -> None:
    """Schedule prompts and reminders."""


@jobs.command("list")
@chat_option
@json_option
def list_jobs(chat: str | None, as_json: bool) -> None:
    """List a chat's jobs, each with its next run and its last result."""
    show_list(_call("GET", chat), as_json, _line, "This chat has no jobs. `clawmini jobs add` makes one.")


@jobs.command()
@job_argument
@click.option("--at", metavar="TIME", help="Once: 20m, 18:30 or 2030-01-31T09:00.")
@click.option("--every", metavar="LENGTH", help="Again and again: 30s, 15m, 4h or 1d.")
@click.option("--cron", metavar="FIELDS", help='By a cron schedule: "30 7 * * MON-FRI".')
@click.option("-m", "--message", default="", metavar="TEXT", help="The prompt for the agent.")
@click.option("-r", "--reply", metavar="TEXT", help="Text to post as it is. Alone, it starts no agent.")
@click.option("-a", "--agent", shell_complete=completions.agents, metavar="ID", help="The agent, if not the chat's.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="A variable for its turns. Repeatable.")
@click.option("-s", "--session", type=click.Choice(["new"]), help="Use a fresh session for each run.")
@click.option("--tz", metavar="ZONE", help="Such as Europe/Berlin. By default `timezone`, or the machine's.")
@click.option("--catch-up", type=click.Choice(["latest", "skip"]), help="Run the last missed slot (default), or none.")
@chat_option
@json_option
@click.argument("more_env", nargs=-1, metavar="")
def add(
    job: str, chat: str | None, as_json: bool, env: tuple[str, ...], more_env: tuple[str, ...], **given: str | None
) -> None:
    """Add a job, or replace the one with this ID. Give exactly one of --at, --every and --cron.

    An unknown chat is made.
    """
    if stray := [word for word in more_env if not env or "=" not in word]:
        raise Refused(f'{stray[0]!r} belongs to no option. Put quotes around a value with spaces: --cron "0 9 * * *".')
    if not all("=" in pair for pair in env):
        raise Refused("Each variable needs a name and a value, as in: --env MODEL=small")
    definition = {
        "id": job,
        "schedule": {kind: given[kind] for kind in ("at", "every", "cron")},
        "message": given["message"],
        "reply": given["reply"],
        "agentId": given["agent"],
        "env": dict(pair.split("=", 1) for pair in (*env, *more_env)),
        "session": given["session"] and {"type": "new"},
        "tz": given["tz"],
        "catchUp": given["catch_up"] or "latest",
    }
    added = _call("POST", chat, body=definition)
    if as_json:
        show_json(added)
    else:
        say(f"The job {job} is set: {_when(added)}.")
    if not added["message"] and "reply" not in added:
        warn("Warning: it has no --message and no --reply, so it does nothing.")


@jobs.command()
@job_argument
@chat_option
def delete(job: str, chat: str | None) -> None:
    """Delete a job. A run that is under way goes on."""
    say(f"The job {job} is deleted." if _call("DELETE", chat, "/{}", job)["deleted"] else f"There is no job {job}.")


@jobs.command("next")
@job_argument
@click.option("-n", "--count", type=int, default=5, show_default=True, help="How many slots to print.")
@click.option("--from", "start", metavar="TIME", help="Print the slots after this time, and not after now.")
@chat_option
@json_option
def next_slots(job: str, count: int, start: str | None, chat: str | None, as_json: bool) -> None:
    """Print a job's coming slots, in its own time zone."""
    slots = _call("GET", chat, "/{}/next", job, count=count, **{"from": start})
    if slots or as_json:
        show_list(slots, as_json, str, "")
    else:
        warn(f"The job {job} has no slot after that.")


@jobs.command()
@job_argument
@click.option("--wait", is_flag=True, help="Wait for the turn, and print its reply.")
@chat_option
def run(job: str, wait: bool, chat: str | None) -> None:
    """Run a job now, even if it is paused. Its schedule stays as it is."""
    ran = _call("POST", chat, "/{}/run", job, body={"wait": wait})
    if ran["turnId"] is None:
        say(f"The job {job} found nothing to do.")
    elif not wait:
        say(f"The job {job} has started. `clawmini messages tail` shows what it says.")
    failed = spoke = False
    for line in ran.get("messages", []):
        if line["role"] == "system" and line.get("outcome"):
            failed = True
            warn(line["content"])
        elif line["role"] == "agent" or line.get("displayRole") == "agent":
            spoke = True
            say(line["content"])
    if failed:
        sys.exit(1)
    if "messages" in ran and not spoke:
        warn(f"The job {job} ran, and had nothing to say.")


def _switch(verb: str, job: str | None, everything: bool, chat: str | None) -> None:
    if (job is None) != everything:
        raise Refused(f"Name one job, or give --all: clawmini jobs {verb} morning-brief")
    if job is not None:
        changed = _call("POST", chat, "/{}/{}", job, verb)
    else:
        changed = _call("POST", chat, "/{}", verb) if chat else Client().post(f"/api/cron/{verb}")
    for chat_id, names in changed.items():
        more = f" and {len(names) - _NAMED_AT_MOST:,} more" if len(names) > _NAMED_AT_MOST else ""
        say(f"{verb.capitalize()}d in {chat_id}: {', '.join(names[:_NAMED_AT_MOST])}{more}.")
    if not changed:
        say(f"There was nothing to {verb}.")


@jobs.command()
@click.argument("job", metavar="[ID]", required=False)
@click.option("--all", "everything", is_flag=True, help="Every job of every chat, or of the one that --chat names.")
@chat_option
def pause(job: str | None, everything: bool, chat: str | None) -> None:
    """Keep a job from firing until it is resumed."""
    _switch("pause", job, everything, chat)


@jobs.command()
@click.argument("job", metavar="[ID]", required=False)
@click.option("--all", "everything", is_flag=True, help="Every job of every chat, or of the one that --chat names.")
@chat_option
def resume(job: str | None, everything: bool, chat: str | None) -> None:
    """Let a paused job go on, with its next slot."""
    _switch("resume", job, everything, chat)
