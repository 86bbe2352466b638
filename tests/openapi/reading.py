"""What a handler of the user API takes and gives, read from its source and from the types of what it calls."""

import ast
import importlib
import inspect
import textwrap
import typing
from typing import Any, TypedDict

from clawmini.service.scheduling.jobs import Jobs

_WRAPPERS = ("asyncio.shield", "asyncio.to_thread")
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}


class Handler:
    def __init__(self, function):
        self.function = function
        self.tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        self.names = dict(function.__globals__)
        self.calls = [node for part in self.tree.body for node in ast.walk(part) if isinstance(node, ast.Call)]
        self._assigned = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.ImportFrom):
                self.names |= {alias.name: _imported(node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                self._assigned[node.targets[0].id] = node.value
        match self.tree.body[-1]:  # It may hand the request on to a neighbour.
            case ast.Return(ast.Await(ast.Call(ast.Name(name)))) if self.names[name].__module__ == function.__module__:
                self.calls += Handler(self.names[name]).calls

    def calls_to(self, *names):
        return [call for call in self.calls if ast.unparse(call.func) in names]

    def _object(self, node):
        if isinstance(node, ast.Name):
            return self.names.get(node.id)
        if isinstance(node, ast.Attribute):
            is_of_jobs = "jobs_of" in self.function.__code__.co_freevars
            return getattr(Jobs if is_of_jobs else self._object(node.value), node.attr, None)
        return None

    def body(self):
        return next((self._object(call.args[1]) for call in self.calls_to("body")), None)

    def query(self):
        """Each parameter's schema."""
        found = {call.args[0].value: _TEXT for call in self.calls_to("request.query.get", "query.get")}
        mapped = [call.args[1] for call in self.calls_to("map") if ast.unparse(call.args[0]) == "request.query.get"]
        found |= {name: _TEXT for names in mapped for name in ast.literal_eval(names)}
        found |= {"chat": _TEXT} if self.calls_to("chosen_chat") else {}
        found |= {call.args[1].value: _TEXTS for call in self.calls_to("_several")}
        found |= {call.args[0].value: _TEXTS for call in self.calls_to("request.query.getall")}
        for call in self.calls_to("number"):
            default = {"default": call.args[2].value} if isinstance(call.args[2], ast.Constant) else {}
            found[call.args[1].value] = {"type": "integer", "minimum": 0, "maximum": 999_999_999, **default}
        return found

    def answers(self):
        """The type of each JSON answer, with its status."""
        return [
            (call.args[1].value if call.args[1:] else 200, self._type(call.args[0])) for call in self.calls_to("answer")
        ]

    def _type(self, node):
        match node:
            case ast.Subscript(value) if ast.unparse(value) == "request.match_info":
                return str
            case ast.Await(value):
                return self._type(value)
            case ast.Name(name) if name in self._assigned:
                return self._type(self._assigned[name])
            case ast.Call(func, [first, *_]) if ast.unparse(func) in _WRAPPERS:
                return _returned(self._object(first)) if "thread" in ast.unparse(func) else self._type(first)
            case ast.Call(func):
                return _returned(self._object(func))
            case ast.ListComp(element):
                return list[self._type(element)]
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                name = "".join(word.title() for word in self.function.__name__.split("_"))
                fields = {key.value: self._type(value) for key, value in zip(keys, values, strict=True)}
                return TypedDict(f"{name}Answer", fields)
        return Any


def _imported(module, name):
    return getattr(importlib.import_module(module), name, None) or importlib.import_module(f"{module}.{name}")


def _returned(function):
    if not inspect.isfunction(function):
        return function if inspect.isclass(function) else Any
    return typing.get_type_hints(function, include_extras=True)["return"]
