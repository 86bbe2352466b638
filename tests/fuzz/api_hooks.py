"""A generated name is hardly ever that of anything, so two requests in three get real ones."""

import itertools
import json
import os

import schemathesis

_NAMES = json.loads(os.environ["FUZZ_NAMES"])
_CALLS = itertools.count()


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.query, dict):
        case.query.pop("follow", None)  # That answer never ends.
    if next(_CALLS) % 3:
        for parameters in (case.path_parameters, case.query):
            if isinstance(parameters, dict):
                parameters.update({name: _NAMES[name] for name in parameters.keys() & _NAMES.keys()})
