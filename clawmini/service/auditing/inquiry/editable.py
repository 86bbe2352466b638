"""A file of rules as a text to edit in a browser, without its private values, and the draft that comes back."""

import json
from pathlib import Path
from typing import Any

from clawmini.config import amending, documents
from clawmini.service.auditing.inquiry.what_if import Draft
from clawmini.service.known_secrets import known_secrets
from clawmini.service.runtime import Runtime


def _both(runtime: Runtime, path: Path) -> tuple[Any, Any]:
    """The file's data as it is shown, and as it is."""
    document = documents.read(path)
    real = json.loads(json.dumps(document.data, default=str)) if document else {}
    return known_secrets(runtime, runtime.settings.current()).redact_within(amending.without_private(real)), real


def text_of(runtime: Runtime, path: Path) -> str:
    return json.dumps(_both(runtime, path)[0], indent=2, ensure_ascii=False) + "\n"


def _restored(edited: Any, shown: Any, real: Any) -> Any:
    """Whatever is still as it was shown stands for what the file has in that place."""
    if edited == shown:
        return real
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {key: _restored(it, shown[key], real.get(key)) if key in shown else it for key, it in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list):
        left = list(zip(shown, real, strict=True))
        places = (next((n for n, pair in enumerate(left) if pair[0] == it), None) for it in edited)
        return [it if place is None else left.pop(place)[1] for it, place in zip(edited, places, strict=True)]
    return edited


def draft_of(runtime: Runtime, path: Path, text: str) -> Draft:
    edited = documents.parse(Path(path.name), text).data
    restored = _restored(edited, *_both(runtime, path))
    return Draft(path.name, text if restored == edited else json.dumps(restored, indent=2))
