"""How the nightly backups stand."""

from msgspec import Struct
from msgspec.structs import replace

from clawmini.core import events as e


class Backups(Struct, frozen=True):
    """`plan` is the digest of the settings that the last attempt had. `failure` numbers the event that says why."""

    plan: str = ""
    tried_at: int = 0
    is_under_way: bool = False
    made_at: int = 0
    failure: int = 0


def evolve_backups(backups: Backups, record: e.Record) -> Backups:
    match event := record.event:
        case e.BackupStarted():
            before = backups if event.plan == backups.plan else Backups(event.plan)
            return replace(before, tried_at=record.time, is_under_way=True)
        case e.BackupEnded() if event.succeeded:
            return replace(backups, is_under_way=False, made_at=backups.tried_at, failure=0)
        case e.BackupEnded():
            return replace(backups, is_under_way=False, failure=record.seq)
        case e.WorkspaceRestored():
            return Backups()
    return backups
