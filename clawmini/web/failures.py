"""Whatever goes wrong, as a page for a person or as JSON for a script."""

from aiohttp import web

from clawmini.api.http import Handler, answer, describe, refusals
from clawmini.web import rendering
from clawmini.web.forms import Mistake


@web.middleware
async def explained(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.path.startswith("/api/"):
        return await refusals(request, handler)
    try:
        return await handler(request)
    except web.HTTPException as error:
        if error.status not in (404, 405):
            raise
        status, problem = error.status, {"error": "There is no such page.", "code": "not_found"}
    except ConnectionError:
        raise
    except Exception as error:
        status, problem = describe(error)
        problem["error"] = rendering.for_browsers(problem["error"])
        if isinstance(error, Mistake):
            problem["field"] = error.field
    if "text/html" not in request.headers.get("Accept", ""):
        return answer(problem, status)
    # The caller may not be logged in, so this page leaves out the count of open requests.
    return rendering.fragment("failure.html", status=status, request=request, waiting=0, problem=problem["error"])
