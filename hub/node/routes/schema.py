"""The OpenAPI document and the events' JSON Schema, made from the routes and the wire types."""

import inspect
import re
from functools import cache
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from hub import __version__
from hub.node.http.routing import JSON, Endpoint, Routes
from hub.wire.base import Problem
from hub.wire.events import NativeEvent

routes = Routes()
Json = dict[str, Any]

_PATH_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")
_COMPONENT = "#/components/schemas/{name}"


@routes.add("GET", "/openapi.json", "read")
async def openapi(request: Request) -> Json:
    """This document."""
    return describe_api(request.app.state.api)


@routes.add("GET", "/schema/events.json", "read")
async def event_schema() -> Json:
    """A JSON Schema for one native event."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Livehub event",
        "description": "The canonical form. The hub also takes other types, and ids as numbers.",
        **msgspec.json.schema(NativeEvent),
    }


@cache
def describe_api(endpoints: tuple[Endpoint, ...]) -> Json:
    kinds = [Problem, *(kind for e in endpoints for kind in (*_takes(e), _gives(e)) if kind)]
    # All at once, so that types of the same name get different components.
    forms, components = msgspec.json.schema_components(kinds, ref_template=_COMPONENT)
    schemas = dict(zip(kinds, forms, strict=True))
    paths: Json = {}
    sockets: Json = {}
    for endpoint in endpoints:
        path = _PATH_PARAMETER.sub(r"{\1}", endpoint.path)
        if endpoint.method == "WS":
            sockets[path] = {"x-role": endpoint.role, "parameters": _parameters(endpoint)}
        else:
            paths.setdefault(path, {})[endpoint.method.lower()] = _operation(endpoint, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Livehub", "version": __version__},
        # Relative, so that it holds under a proxy's prefix.
        "servers": [{"url": "."}],
        "paths": paths,
        # OpenAPI itself has no words for sockets.
        "x-websockets": sockets,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _any_of(forms: list[Json]) -> Json:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _takes(endpoint: Endpoint) -> tuple[Any, ...]:
    kind = endpoint.hints.get("body", endpoint.takes)
    return () if kind is None else kind if isinstance(kind, tuple) else (kind,)


def _gives(endpoint: Endpoint) -> Any:
    kind = endpoint.gives or endpoint.hints["return"]
    return None if kind in (Response, type(None)) else kind


def _operation(endpoint: Endpoint, schemas: dict[Any, Json]) -> Json:
    def content(*kinds: Any) -> Json:
        return {JSON: {"schema": _any_of([schemas[kind] for kind in kinds])}}

    status = 204 if endpoint.hints["return"] is type(None) else endpoint.status
    success: Json = {"description": HTTPStatus(status).phrase}
    if kind := _gives(endpoint):
        success["content"] = content(kind)
    elif endpoint.media:
        success["content"] = {endpoint.media: {}}
    failure = {"description": "What was wrong.", "content": content(Problem)}
    operation = {
        "operationId": endpoint.handler.__name__,
        "summary": (inspect.getdoc(endpoint.handler) or "").partition("\n")[0],
        "x-role": endpoint.role,
        "security": [] if endpoint.role == "none" else [{"token": []}],
        "parameters": _parameters(endpoint),
        "responses": {str(status): success, "4XX": failure, "503": failure},
    }
    if kinds := _takes(endpoint):
        operation["requestBody"] = {"required": True, "content": content(*kinds)}
    return operation


def _parameters(endpoint: Endpoint) -> list[Json]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _PATH_PARAMETER.findall(endpoint.path)
    ]
    for kind in endpoint.queries.values():
        (query,) = msgspec.json.schema(kind)["$defs"].values()
        for name, schema in query["properties"].items():
            # A query string has no null: a parameter is there or it is not.
            form = _any_of([f for f in schema.get("anyOf", [schema]) if f != {"type": "null"}])
            required = name in query["required"]
            parameters.append({"name": name, "in": "query", "required": required, "schema": form})
    return parameters
