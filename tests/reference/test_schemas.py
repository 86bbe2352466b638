"""The JSON Schemas, against real files and against what clawmini itself says of a file."""

import json

import jsonschema
import pytest

from clawmini.config import documents
from clawmini.config.validation import validate
from clawmini.core.errors import SettingsError
from tests.reference.settings import FILES
from tests.reference.source import ROOT
from tests.support.installation import Installation


def fits(name, data):
    schema = json.loads((ROOT / "docs" / "schemas" / f"{name}.json").read_text())
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema).is_valid(data)


def test_shipped_files_and_those_of_init_fit(tmp_path):
    folder, shipped = Installation(tmp_path).init().folder, ROOT / "clawmini" / "agents"
    found = [
        (name, path)
        for name, file in FILES.items()
        for path in folder.glob(file.path.replace("ID", "*").replace("NAME", "*"))
    ]
    assert {"settings", "agent", "policies"} <= {name for name, _ in found}
    found += [("agent", path) for path in shipped.glob("templates/*/settings.json")]
    found += [("template", path) for path in shipped.rglob("template.json")]
    found.append(("skills", shipped / "skills" / "skills.json"))

    assert [path for name, path in found if not fits(name, documents.read(path).data)] == []


@pytest.mark.parametrize(
    ("name", "data", "is_good"),
    [
        *((name, {"$schema": "schema.json"}, True) for name in FILES if name != "adapter"),
        ("adapter", {"$schema": "schema.json", "botToken": "$TOKEN", "authorizedUserId": 7}, True),
        ("settings", {"quietHours": False, "sessionTimeout": "off"}, True),
        ("settings", {"enviroments": {}}, False),
        ("settings", {"web": {"port": 70000}}, False),
        ("agent", {"driver": "claud"}, False),
        ("agent", {"timeout": "soon"}, False),
        ("policies", {"policies": {"mail": {"args": []}}}, False),
        ("sandbox", {"network": {"allowedDomains": "example.com"}}, False),
        ("permissions", {"rules": [{"command": "rm", "action": "never"}]}, False),
        ("adapter", {}, False),
    ],
)
def test_a_schema_and_clawmini_agree(tmp_path, name, data, is_good):
    document = documents.Document(tmp_path / "file.json", json.dumps(data), data)
    try:
        is_read = validate(document, FILES[name].struct, warn=None) is not None
    except SettingsError:
        is_read = False

    assert (fits(name, data), is_read) == (is_good, is_good)


def test_a_template_may_name_its_schema(tmp_path):
    claw, modes = Installation(tmp_path).init(), {"$schema": "template.json", "notes.md": "track"}
    claw.write(".clawmini/templates/own/settings.json", {"$schema": "agent.json", "commands": {"new": "cat"}})
    claw.write(".clawmini/templates/own/template.json", modes)
    claw.write(".clawmini/templates/own/notes.md", "Notes.")
    try:
        assert "$schema" not in claw.run("agents", "add", "own", "-t", "own").stderr
    finally:
        claw.close()

    assert fits("template", modes)
    assert (claw.root / "own" / "notes.md").exists()
