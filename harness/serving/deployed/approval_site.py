"""The queue over HTTP: a page, and the two requests that the page and `tiltyard approvals` make."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp

from ..http import by_path, from_loopback, guarded
from .approvals import Queue

_FILES = {
    "": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def approval_site(queue: Queue, is_right: Callable[[str], bool]) -> ASGIApp:
    """The page's own files hold no question, and need no token."""

    async def questions(request: Request) -> Response:
        match request.method, request.scope["path"].strip("/").split("/"):
            case "GET", ["questions"]:
                return JSONResponse({"version": 1, "questions": list(map(asdict, queue.questions))}, headers=_HEADERS)
            case "POST", ["questions", question_id, "approve" | "deny" as answer]:
                if queue.answer(question_id, approved=answer == "approve"):
                    return Response(status_code=204)
                return Response("That question is not open.", 404)
        return Response("Not found", 404)

    files = {path: _file(*each) for path, each in _FILES.items()}
    return by_path(files | {"/questions": guarded(from_loopback(questions), is_right)}, below=True)


def _file(name: str, kind: str) -> ASGIApp:
    content = (Path(__file__).parent / "page" / name).read_bytes()

    async def route(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=kind)

    return from_loopback(route)
