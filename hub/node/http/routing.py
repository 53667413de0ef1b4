"""The route table. Every route names its role, and its annotations are its schema.

A handler's parameters are filled by name: `project`, `node`, `request` or `websocket`; `id` and `n`
from the path; `body` from the JSON body; and any other, which must be a struct, from the query.
A query parameter that none of those structs has is refused: a filter that was ignored would give
a wrong answer that looks right.
"""

import difflib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeVar, get_type_hints

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response

from hub.ingest.convert import read_body
from hub.node.http.bodies import read_bytes
from hub.parsing.decode import explain, read_value
from hub.project import Project
from hub.wire.base import InvalidInputError
from hub.wire.status import TokenRole

Role = Literal["none", TokenRole]
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])
T = TypeVar("T")
_GIVEN = ("project", "node", "request", "websocket", "id", "n", "body", "return")
_EXPECTED = {
    "day": "expected a date as YYYY-MM-DD",
    "cursor": "expected the next of an earlier page",
    **dict.fromkeys(("since", "until", "endedSince"), "expected a time in Unix milliseconds"),
}
JSON = "application/json"
encode = msgspec.json.Encoder().encode


def json_response(content: Any, status: int = 200) -> Response:
    return Response(encode(content), status, media_type=JSON)


def found(thing: T | None, what: str, id: str) -> T:
    if thing is None:
        raise HTTPException(404, f"no {what} has the id {id[:200]!r}")
    return thing


def _explain_query(error: msgspec.ValidationError, query: dict[str, str]) -> str:
    explained = explain(error)
    name, _, problem = explained.partition(": ")
    if name not in query or not (name in _EXPECTED or problem.startswith("expected")):
        return explained
    # Every parameter is text and none is null, so neither is worth saying.
    plain = problem.replace(" | null", "").removesuffix(", got str")
    return f"{name}: {_EXPECTED.get(name, plain)}; got {query[name][:100]!r}"


@cache
def _list_fields(kind: type[msgspec.Struct]) -> list[str]:
    """The parameters that may be repeated."""
    fields = msgspec.inspect.type_info(kind).fields  # type: ignore[attr-defined]
    return [f.encode_name for f in fields if isinstance(f.type, msgspec.inspect.ListType)]


def _all_given(connection: HTTPConnection, key: str) -> list[str]:
    return [value for value in connection.query_params.getlist(key) if value]


def _unknown_parameter(name: str, taken: list[str]) -> str:
    problem = f"this route has no query parameter {name[:100]!r}"
    if not taken:
        return f"{problem}; it takes none"
    by_lower_case = {each.lower(): each for each in taken}
    (nearest,) = difflib.get_close_matches(name[:100].lower(), by_lower_case, 1, 0)
    return f"{problem}; the nearest is {by_lower_case[nearest]!r}, of {', '.join(taken)}"


def _read_json(data: bytes, kind: type[T]) -> T:
    return read_body(read_value(data), kind)


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str
    role: Role
    handler: Callable[..., Awaitable[Any]]
    status: int = 200
    # For addresses that other programs write, and add parameters of their own to.
    any_query: bool = False
    # For routes about the whole hub: with no prefix, the role in any project will do.
    in_any_project: bool = False
    # For the schema, where the handler reads its own body or makes its own response.
    takes: Any = None
    gives: Any = None
    media: str | None = None

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def queries(self) -> dict[str, Any]:
        return {name: kind for name, kind in self.hints.items() if name not in _GIVEN}

    @cached_property
    def parameters(self) -> list[str]:
        kinds = self.queries.values()
        return [field.encode_name for kind in kinds for field in msgspec.structs.fields(kind)]

    def check_query(self, connection: HTTPConnection) -> None:
        if self.any_query:
            return
        for name in connection.query_params:
            # Such names are left free for callers, as to get past a cache.
            if name.startswith("_"):
                continue
            if name not in self.parameters:
                raise HTTPException(400, _unknown_parameter(name, self.parameters))
            is_list = any(name in _list_fields(kind) for kind in self.queries.values())
            if not is_list and len(set(_all_given(connection, name))) > 1:
                raise HTTPException(400, f"{name} is given more than once, and takes one value")

    @cached_property
    def needs_project(self) -> bool:
        return "project" in self.hints or "body" in self.hints

    async def arguments(
        self, project: Project | None, connection: HTTPConnection
    ) -> dict[str, Any]:
        given = {"project": project, "request": connection, "websocket": connection}
        given["node"] = connection.app.state.node
        given = {k: v for k, v in (given | connection.path_params).items() if k in self.hints}
        # An empty parameter is an absent one, as a form sends it.
        query = {key: value for key, value in connection.query_params.items() if value}
        try:
            for name, kind in self.queries.items():
                lists = {key: _all_given(connection, key) for key in _list_fields(kind)}
                given[name] = msgspec.convert(query | lists, kind, strict=False)
        except msgspec.ValidationError as error:
            raise InvalidInputError(_explain_query(error, query)) from None
        if project and "body" in self.hints and isinstance(connection, Request):
            data = await read_bytes(connection, project.settings.max_frame)
            given["body"] = await project.ingest.offload(
                len(data), _read_json, data, self.hints["body"]
            )
        return given

    def respond(self, result: Any) -> Response:
        if isinstance(result, Response):
            return result
        return Response(status_code=204) if result is None else json_response(result, self.status)


class Routes(list[Endpoint]):
    def add(
        self, method: str, path: str, role: Role, **details: Any
    ) -> Callable[[Handler], Handler]:
        """`method` is an HTTP method, or `WS`."""

        def register(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, role, handler, **details))
            return handler

        return register
