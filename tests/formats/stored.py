"""A stored workspace as it lies in git: its state folder, and the entries that were still in Redis."""

import json
import shutil
from pathlib import Path

from clawmini.core.streams import PATTERNS

VERSION_1 = Path(__file__).with_name("version-1")
_KEPT = ("identity.json", "archive", "blobs", "checkpoints")


def _copy_state(source, target):
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.copy(source / _KEPT[0], target)
    for name in _KEPT[1:]:
        shutil.copytree(source / name, target / name, ignore=shutil.ignore_patterns(".*", "*.lock", "lock"))


def _prefix(workspace):
    return json.loads((workspace.state / "identity.json").read_text())["id"]


def unpack(folder, workspace, redis):
    _copy_state(folder / "state", workspace.state)
    for line in (folder / "redis.jsonl").read_text().splitlines():
        command, key, *arguments = json.loads(line)
        redis.execute_command(command, f"{_prefix(workspace)}:{key}", *arguments)


def pack(folder, workspace, redis):
    """Views, caches and readers' positions are left out: a later version has to do without them."""
    shutil.rmtree(folder / "state", ignore_errors=True)
    _copy_state(workspace.state, folder / "state")
    prefix, commands = f"{_prefix(workspace)}:", []
    for key in sorted(key.decode() for pattern in ("feed", *PATTERNS) for key in redis.keys(prefix + pattern)):
        for entry_id, fields in redis.xrange(key):
            words = [word.decode() for pair in fields.items() for word in pair]
            commands.append(["XADD", key.removeprefix(prefix), entry_id.decode(), *words])
    for request, stream in sorted(redis.hgetall(f"{prefix}request-index").items()):
        commands.append(["HSET", "request-index", request.decode(), stream.decode()])
    (folder / "redis.jsonl").write_text("".join(json.dumps(command) + "\n" for command in commands))
