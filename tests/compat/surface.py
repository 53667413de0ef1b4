"""Describes the public surface of whichever `hub` is on the path. As a script, it prints JSON."""

import contextlib
import importlib
import inspect
import io
import json
import os
import re
import sys
from unittest import mock

MODULES = (
    *("hub.client", "hub.testing"),
    *(f"hub.integrations.{n}" for n in ("langchain", "openai_agents", "otel", "pydantic_ai")),
)
PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__aiter__")
# Programs are handed the other classes, and never make one.
CONSTRUCTED = ("Client", "Reader", "Hub", "LivehubHandler", "HubSpanProcessor", "Livehub")


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in found
        if each.name != "self"
    ]


def public_names(module_name):
    """Each name with its parameters, or with None if it is not called."""
    module = importlib.import_module(module_name)
    names = {}
    for name in module.__all__:
        value = getattr(module, name)
        is_called = inspect.isfunction(value) or name in CONSTRUCTED
        names[name] = parameters(value) if is_called else None
        # An integration's methods are called by its framework.
        if inspect.isclass(value) and not module_name.startswith("hub.integrations"):
            for member, attribute in inspect.getmembers(value):
                if member in PROTOCOLS:
                    names[f"{name}.{member}"] = None
                elif not member.startswith("_"):
                    is_method = inspect.isfunction(attribute)
                    names[f"{name}.{member}"] = parameters(attribute) if is_method else None
    return names


def help_text(words):
    from hub.cli import main

    with (
        mock.patch.object(sys, "argv", ["livehub", *words, "--help"]),
        mock.patch.dict(os.environ, COLUMNS="300", NO_COLOR="1"),
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.suppress(SystemExit),
    ):
        main()
    return output.getvalue()


def commands(*words):
    """Each command with its flags, as `--help` lists them."""
    found, panel = {" ".join(words): {}}, ""
    for line in help_text(words).splitlines():
        panel = line if line.startswith("╭") else panel
        if "Commands" in panel and (name := re.match(r"│ ([a-z][\w-]*)", line)):
            found |= commands(*words, name[1])
        elif row := re.match(r"│[ *]{1,4}(\S.*?)  ", line):
            found[" ".join(words)] |= dict.fromkeys(re.findall(r"(?<!\S)--?[a-z][\w-]*", row[1]))
    return found


def routes(openapi):
    """Each route with its parameters."""
    return {
        f"{method.upper()} {path}": dict.fromkeys(p["name"] for p in route.get("parameters", ()))
        for path, methods in openapi["paths"].items()
        for method, route in methods.items()
    }


if __name__ == "__main__":
    from hub.testing import Hub

    with Hub() as hub:
        served = routes(hub.get("/openapi.json"))
    names = {module: public_names(module) for module in MODULES}
    print(json.dumps({"python": names, "commands": commands(), "routes": served}))
