import asyncio
import gc
import logging

import structlog

from clawmini.core.errors import Conflict
from clawmini.sandbox.secrets import Secrets
from clawmini_workers import logs


async def test_a_refusal_whose_caller_has_gone_is_one_plain_line(tmp_path, monkeypatch):
    async def refuse():
        raise Conflict("It is already approved.")

    monkeypatch.setattr(logging.root, "handlers", [])
    logs.configure(tmp_path / "daemon.log", lambda: Secrets([]), echo=False)
    try:
        await asyncio.wait([asyncio.create_task(refuse())])
        await asyncio.sleep(0)
        gc.collect()
    finally:
        structlog.reset_defaults()

    assert 'event=refusal_unheard cause="It is already approved."\n' in (tmp_path / "daemon.log").read_text()
