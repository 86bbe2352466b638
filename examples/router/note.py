#!/usr/bin/env python3
"""A router: `note: TEXT` goes into notes.md in the workspace's root, and no agent is started for it."""

import json
import sys
from datetime import date

prefix, _, text = json.load(sys.stdin)["message"].partition(":")
if prefix.lower() == "note" and text.strip():
    with open("notes.md", "a", encoding="utf-8") as notes:
        notes.write(f"- {date.today()} {text.strip()}\n")
    print(json.dumps({"message": "", "reply": "Noted."}))
else:
    print("{}")
