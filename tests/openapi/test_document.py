"""docs/openapi.json, against the routes and against real answers."""

import json
import re

import jsonschema

from tests.openapi.document import FILE, document
from tests.support.visitor import Visitor

DESCRIBED = json.loads(FILE.read_text())


def test_the_file_is_what_the_routes_give():
    assert json.loads(json.dumps(document())) == DESCRIBED, "Run `python -m tests.openapi.document`."
    names = [operation["operationId"] for path in DESCRIBED["paths"].values() for operation in path.values()]
    assert len(names) == len(set(names))
    for schema in DESCRIBED["components"]["schemas"].values():
        jsonschema.Draft202012Validator.check_schema(schema)


def validate(value, schema):
    jsonschema.Draft202012Validator({**schema, "components": DESCRIBED["components"]}).validate(value)


def test_real_answers_fit_it(shared):
    script = Visitor(shared).with_token("described")
    words = {"chat": "main", "agent": "main", "job": "daily", "digest": "0" * 64}
    words["id"] = shared.ask("promote-file --file f=hello.txt -- {{f}}")

    def check(method, path, body=None, query=""):
        operation = DESCRIBED["paths"][path][method.lower()]
        if body:
            validate(body, operation["requestBody"]["content"]["application/json"]["schema"])
        address = re.sub(r"{(\w+)}", lambda name: words.get(name[1], "unknown"), path)
        with script.open(method, address + query, body) as response:
            is_refused, kind = 400 <= response.status < 500, response.headers.get_content_type()
            responses = DESCRIBED["components"]["responses"] if is_refused else operation["responses"]
            content = responses["Refusal" if is_refused else str(response.status)]["content"][kind]
            if kind == "application/json":
                validate(json.load(response), content["schema"])
            return not is_refused

    job = {"id": "daily", "schedule": {"every": "24h"}, "message": "true"}
    assert check("POST", "/api/chats/{chat}/cron", job)
    assert check("POST", "/api/chats/{chat}/messages", {"message": "echo hello", "wait": True})
    assert check("POST", "/api/chats", {"id": "described"})
    assert check("POST", "/api/agents", {"id": "described", "template": "shell"})
    assert check("POST", "/api/requests/{id}/approve", {"wait": True})
    assert check("POST", "/api/audit/verify")
    assert check("GET", "/api/audit/explain", query=f"?id={words['id']}")
    assert not check("POST", "/api/requests/{id}/reject")
    answered = {path for path, operations in DESCRIBED["paths"].items() if "get" in operations and check("GET", path)}
    assert {"/api/status", "/api/chats/{chat}", "/api/requests/{id}", "/api/chats/{chat}/cron/{job}"} < answered
