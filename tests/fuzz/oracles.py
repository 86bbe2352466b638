"""What several targets demand."""

import contextlib

from clawmini.core.errors import Refused


def check_message(message):
    """It can be printed, and does not grow with the input."""
    assert 0 < len(message.encode()) < 300_000, message[:200]


@contextlib.contextmanager
def may_be_refused():
    try:
        yield
    except Refused as refusal:
        check_message(str(refusal))


@contextlib.contextmanager
def one_file_replaced(folder, data, names):
    """The input's first line names a file, and the rest is its content. Gives None for a name that is not allowed."""
    name, _, content = data.partition(b"\n")
    if (name := name.decode(errors="replace")) not in names:
        yield None
        return
    path = folder / name
    twins = [path.with_suffix(suffix) for suffix in (".json", ".yaml", path.suffix)]
    before = {twin: twin.read_bytes() for twin in twins if twin.exists()}
    for twin in before:
        twin.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    try:
        yield path
    finally:
        path.unlink()
        for twin, old in before.items():
            twin.write_bytes(old)
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
