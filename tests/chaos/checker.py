"""The promises, as rules over the log and over what clients, agents, actions and platforms recorded themselves.

A rule yields what it objects to. Those in `ALWAYS` hold at every moment, and those in `AT_REST` once all work is done.
"""

import collections
import itertools
import re

from tests.chaos.stored import Stored

_TURN = re.compile(r"(Queued( Started( Ended)?| Dropped)?)")
_REQUEST = re.compile(r"Opened( Rejected| Expired| Cancelled| Approved( Started( Ended)?)?)?")
_VERBS = {"RequestApproved": "approve", "RequestRejected": "reject"}
_REPEAT = "(This may be a repeat.)"
# A new process cannot know the pace of the last. A frozen one is late, or answers a press that its successor has.
# The platform then refuses, and is obeyed.
_OF_TIMING = re.compile(r"rate limit|429|within 3 s|first response")


def _token(message):
    return message.content["text"].split()[0]


def _chat(token):
    return token.rpartition("-")[0]


def _shape(story):
    return " ".join(re.sub("^(Turn|Request|Action)", "", event.type) for event in story)


def _repeated(items):
    return [(item, count) for item, count in collections.Counter(items).items() if count > 1]


class Evidence:
    """The ledger is read before the log, so that whatever it tells of has been stored by then."""

    def __init__(self, world):
        self.world = world
        self.ledger = world.ledger.notes()
        self.posted = {name: list(fake.posted) for name, fake in world.fakes.items()}
        self.log = Stored.read(world)
        self._notes = collections.defaultdict(lambda: collections.defaultdict(list))
        for note in self.ledger:
            self._notes[note.what][note.token].append(note)
        self.messages = [event for event in self.log.of("MessageReceived") if not _token(event).startswith("/")]
        self.requests = {story[0].content["args"][0]: story for story in self.log.requests.values()}
        self._by_place = {event[:2]: event for event in self.log.events}

    def notes(self, what):
        """By token."""
        return dict(self._notes[what])

    def count(self, what, token):
        return len(self._notes[what].get(token, ()))

    def turns(self):
        """Each turn's story, with the token under which its agent notes it. A session's last turn notes nothing."""
        for place, story in self.log.turns.items():
            cause = self._by_place[place]
            if cause.type == "MessageReceived":
                yield _token(cause), story
            elif cause.type == "JobFired":
                yield cause.fields["job"], story
            elif "request" in cause.fields:
                yield f"outcome-{cause.fields['request']}", story


# At every moment


def no_acknowledged_message_is_lost(seen):
    stored = {(_token(message), str(message.seq)) for message in seen.messages}
    for token, [note] in seen.notes("acknowledged").items():
        if note.detail and (token, note.detail) not in stored:
            yield f"{token} was acknowledged as event {note.detail}, which it is not"
    for token, [note] in seen.notes("filed").items():
        if note.detail not in seen.log.requests:
            yield f"the agent was given the request {note.detail} for {token}, which is not in the log"
    for token, notes in seen.notes("answered").items():
        stored = [_VERBS[event.type] for event in seen.requests.get(token, ()) if event.type in _VERBS]
        if (told := [note.detail for note in notes]) != stored:
            yield f"for {token}, the answers {told} were acknowledged, and the log has {stored}"


def no_message_is_stored_twice(seen):
    for token, count in _repeated(map(_token, seen.messages)):
        yield f"{token} is stored {count} times"
    for token, count in _repeated(story[0].content["args"][0] for story in seen.log.requests.values()):
        yield f"{token} has {count} requests"


def order_is_kept(seen):
    """Each chat has one sender, whose tokens count up. So they must in the log, and as the agent meets them."""
    began = [note.token for note in seen.ledger if note.what == "turn-began" and seen.count("sending", note.token)]
    for where, tokens in (("stored", map(_token, seen.messages)), ("run", began)):
        last = {}
        for token in tokens:
            number = int(token.rpartition("-")[2])
            if number < last.get(_chat(token), 0):
                yield f"{token} was {where} after {_chat(token)}-{last[_chat(token)]}"
            last[_chat(token)] = number
    for stream, events in itertools.groupby(seen.log.events, lambda event: event.stream):
        if (numbers := [event.seq for event in events]) != list(range(1, len(numbers) + 1)):
            yield f"{stream} has a gap"


def no_turn_goes_on_beside_the_next(seen):
    latest = {}
    for note in (note for note in seen.ledger if seen.count("sending", note.token)):
        if note.what == "turn-began":
            latest[_chat(note.token)] = note.token
        elif note.what == "turn-ended" and latest[_chat(note.token)] != note.token:
            yield f"{note.token} was still at work after {latest[_chat(note.token)]} had begun"


def nothing_runs_twice(seen):
    for token, notes in seen.notes("action-began").items():
        if len(notes) > 1:
            yield f"the action for {token} ran {len(notes)} times"
    turns = collections.Counter(token for token, story in seen.turns() if "Started" in _shape(story))
    for token, notes in seen.notes("turn-began").items():
        if len(notes) > (turns[token] if token.startswith("every-") else min(1, turns[token])):
            yield f"the turn for {token} ran {len(notes)} times, and the log starts it {turns[token]} times"
    for job, firings in itertools.groupby(sorted(seen.log.of("JobFired"), key=_job), _job):
        if any(a.fields["slot"] >= b.fields["slot"] for a, b in itertools.pairwise(firings)):
            yield f"the job {job} fired twice for a slot"


def _job(firing):
    return firing.fields["job"]


def no_action_runs_without_approval(seen):
    answers, sent = seen.notes("answering"), seen.notes("sending")
    for token, [run, *_] in seen.notes("action-began").items():
        is_free = sent[token][0].detail.startswith("unasked")
        if not is_free and not any(note.detail == "approve" and note.at < run.at for note in answers.get(token, ())):
            yield f"the action for {token} ran, and nobody had approved it"
        if not _shape(seen.requests.get(token, ())).startswith("Opened Approved"):
            yield f"the action for {token} ran, and the log has no approval"


def each_run_has_one_claim(seen):
    for stories, form in ((seen.log.turns, _TURN), (seen.log.requests, _REQUEST)):
        for story in stories.values():
            if not form.fullmatch(_shape(story)):
                yield f"{story[0]} goes {_shape(story)}"
    for token, [run, *_] in seen.notes("action-began").items():
        if run.detail not in [event.fields.get("worker") for event in seen.requests.get(token, ())]:
            yield f"the action for {token} was run by {run.detail}, which had not claimed it"


def platforms_get_each_reply_once(seen):
    """A second copy must say that it may be one."""
    for name, posted in seen.posted.items():
        replies = [found[1] for one in posted if _REPEAT not in one.text and (found := _reply_in(one))]
        for token, count in _repeated(replies):
            yield f"{name} got the reply to {token} {count} times, unmarked"
        if replies != sorted(replies, key=lambda token: int(token.rpartition("-")[2])):
            yield f"{name} got replies out of order"
        for rule in seen.world.fakes[name].violations:
            if not _OF_TIMING.search(rule):
                yield f"a rule of {name} was broken: {rule}"


def _reply_in(post):
    return re.search(r"reply to (\S+-\d+)\.", post.text)


def no_role_breaks(seen):
    yield from seen.world.crew.exits
    for path, notes in seen.notes("refused").items():
        yield f"{path} was refused: {notes[0].detail}"
    for member in seen.world.crew.members:
        for line in member.log_file.read_text().splitlines():
            if "level=error" in line or "Traceback" in line:
                yield f"{member.name} says: {line[:200]} … {line[-200:]}"


# Once all work is done


def every_message_has_its_turn(seen):
    stored, sent, turns = set(map(_token, seen.messages)), seen.notes("sending"), dict(seen.turns())
    for token in sent.keys() - stored:
        yield f"{token} was sent, and is not in the log"
    for token in stored - sent.keys():
        yield f"{token} is in the log, and nobody sent it"
    for token in stored - turns.keys():
        yield f"{token} has no turn"
    for name in seen.notes("job-added").keys() - turns.keys():
        yield f"the job {name} has not fired"


def every_turn_and_request_is_closed(seen):
    for story in seen.log.turns.values():
        was_taken_by_a_waiter = story[-1].type == "TurnDropped" and story[0].fields["source"] == "request"
        if story[-1].type != "TurnEnded" and not was_taken_by_a_waiter:
            yield f"the turn of {story[0]} goes only {_shape(story)}"
    for request, story in seen.log.requests.items():
        if story[-1].type not in ("RequestRejected", "RequestExpired", "ActionEnded"):
            yield f"the request {request} goes only {_shape(story)}"
        elif story[0].fields["rule"] == "ask" and story[-1][:2] not in seen.log.turns:
            yield f"the agent is not told how the request {request} went"


def outcomes_are_true(seen):
    succeeded = collections.Counter()
    for token, story in seen.turns():
        if story[-1].fields.get("outcome") == "succeeded":
            succeeded[token] += 1
            if seen.count("sending", token) and story[-1].content.get("reply") != f"reply to {token}.":
                yield f"{story[-1]} has not the reply that the agent gave"
    for token, count in succeeded.items():
        if seen.count("turn-ended", token) < count:
            yield f"the turn for {token} succeeded, and its agent never came to the end"
    for token, story in seen.requests.items():
        outcome = story[-1].fields.get("outcome")
        if outcome == "succeeded" and not seen.count("action-ended", token):
            yield f"the action for {token} succeeded, and never came to its end"
        if outcome == "failed" and seen.count("action-ended", token):
            yield f"the action for {token} came to its end, and is said to have failed: {story[-1].content}"
        given = {note.detail for note in seen.notes("answering").get(token, ())}
        if story[0].fields["rule"] == "ask" and not {_VERBS[one.type] for one in story if one.type in _VERBS} <= given:
            yield f"the request for {token} has an answer that nobody gave"


def only_harmed_work_crashes(seen):
    """An outage of Redis, say, must end no run. But a busy machine can outlast a short lease."""
    for story in (*seen.log.turns.values(), *seen.log.requests.values()):
        if story[-1].fields.get("outcome") in ("crashed", "unknown"):
            worker, cause = story[-2].fields.get("worker"), story[-1].content.get("error", "")
            is_excused = "no sign of life" in cause and seen.world.has_short_lease
            if worker not in seen.world.crew.harmed and not is_excused:
                yield f"{story[-1]}: nothing was done to {worker}, and yet: {cause}"


def platforms_show_everything(seen):
    for name, posted in seen.posted.items():
        shown = {found[1] for one in posted if (found := _reply_in(one))}
        for token, story in seen.turns():
            if _chat(token) == name and story[-1].fields.get("outcome") == "succeeded" and token not in shown:
                yield f"{name} never got the reply to {token}"
        text = "\n".join(one.text for one in posted)
        for request, story in seen.log.requests.items():
            if story[0].fields["rule"] == "ask" and request not in text:
                yield f"{name} never got the card of {request}"


ALWAYS = (
    no_acknowledged_message_is_lost,
    no_message_is_stored_twice,
    order_is_kept,
    no_turn_goes_on_beside_the_next,
    nothing_runs_twice,
    no_action_runs_without_approval,
    each_run_has_one_claim,
    platforms_get_each_reply_once,
    no_role_breaks,
)
AT_REST = (
    every_message_has_its_turn,
    every_turn_and_request_is_closed,
    outcomes_are_true,
    only_harmed_work_crashes,
    platforms_show_everything,
)


def objections(seen, rules):
    return [f"{rule.__name__.replace('_', ' ')}: {said}" for rule in rules for said in rule(seen)]
