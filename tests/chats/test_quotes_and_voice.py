"""What comes with a message and is not the user's own typing."""

import pytest


@pytest.fixture(scope="module")
def claw(shared):
    shared.add_agent("parrot", "cat")
    shared.write(".clawmini/commands/greet.md", "Hello")
    return shared


def speak(claw, words):
    path = str(claw.write(".clawmini/tmp/note.ogg", words))
    return claw.send("", "parrot", files=[path], voice=[path])


def test_a_quotation_is_neither_a_command_nor_expanded(claw):
    assert claw.reply("", "parrot", quote="/stop") == "/stop"
    assert claw.reply("/greet", "parrot", quote="> /greet") == "> /greet\n\nHello"
    assert claw.reply("/stop", "parrot", quote="> A card") == "Nothing is running."


def test_a_voice_note_is_transcribed_in_the_sandbox_and_is_no_command(claw):
    claw.configure(transcribe=f'cat; cat "$CLAW_AUDIO_FILE"; test -e "{claw.folder}" || echo confined')

    receipt = speak(claw, "/stop ")

    assert receipt["reply"].endswith("says:\n/stop /stop confined")
    assert "Heard: /stop /stop confined" in [line["content"] for line in claw.transcript("parrot", "system")]


def test_a_failed_transcription_is_told_and_the_agent_still_gets_the_file(claw):
    claw.configure(transcribe="echo no model >&2; exit 3")

    assert speak(claw, "words")["reply"].startswith("Attached files:")
    assert "exited with code 3. no model" in claw.transcript("parrot", "system")[-1]["content"]


def test_status_is_a_chat_command(claw):
    assert "is healthy.\nUp: api, turns" in claw.reply("/status", "parrot")
