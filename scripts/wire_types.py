"""Writes static/wire.d.ts from the structs in hub/wire: python scripts/wire_types.py [--check]"""

import json
import sys
from pathlib import Path

import msgspec
from msgspec import inspect as types

from hub.wire import (
    alerts,
    audit,
    blocks,
    comparison,
    decisions,
    errors,
    history,
    live,
    markdown,
    rules,
    status,
    usage,
)

TARGET = Path(__file__).parents[1] / "static" / "wire.d.ts"
MODULES = (
    live,
    blocks,
    alerts,
    audit,
    history,
    decisions,
    status,
    usage,
    rules,
    errors,
    comparison,
    markdown,
)
HEADER = "// What the hub sends. scripts/wire_types.py writes this file from hub/wire/.\n"
SCALARS: dict[type, str] = {
    types.AnyType: "unknown",
    types.RawType: "unknown",
    types.NoneType: "null",
    types.BoolType: "boolean",
    types.IntType: "number",
    types.FloatType: "number",
    types.StrType: "string",
}
Named = types.StructType | types.TypedDictType | types.NamedTupleType


class Declarations(dict[str, str]):
    """The TypeScript for each named type that `render` has met."""

    def render(self, kind: types.Type) -> str:
        match kind:
            case types.Metadata():
                return self.render(kind.type)
            case types.StructType() | types.TypedDictType() | types.NamedTupleType():
                if (name := kind.cls.__name__) not in self:
                    self[name] = ""  # A type may refer to itself.
                    self[name] = self._declare(name, kind)
                return name
            case types.LiteralType():
                return " | ".join(map(json.dumps, kind.values))
            case types.UnionType():
                return " | ".join(dict.fromkeys(map(self.render, kind.types)))
            case types.CollectionType():
                item = self.render(kind.item_type)
                return f"({item})[]" if " | " in item else f"{item}[]"
            case types.TupleType():
                return f"[{', '.join(map(self.render, kind.item_types))}]"
            case types.DictType():
                return f"Record<string, {self.render(kind.value_type)}>"
        return SCALARS[type(kind)]

    def _declare(self, name: str, kind: Named) -> str:
        fields = [
            f"{field.encode_name}{'?' * may_be_absent(kind, field)}: {self.render(field.type)}"
            for field in kind.fields
        ]
        if isinstance(kind, types.StructType) and kind.tag is not None:
            fields.insert(0, f"{kind.tag_field}: {json.dumps(kind.tag)}")
        if isinstance(kind, types.NamedTupleType) or getattr(kind, "array_like", False):
            return f"type {name} = [{', '.join(fields)}];\n"
        return "".join([f"interface {name} {{\n", *(f"  {each};\n" for each in fields), "}\n"])


def may_be_absent(kind: Named, field: types.Field) -> bool:
    if field.required or isinstance(kind, types.NamedTupleType):
        return False
    # A field that defaults to UNSET has neither kind of default here.
    unset = field.default is field.default_factory is msgspec.NODEFAULT
    return unset or kind.cls.__struct_config__.omit_defaults  # type: ignore[attr-defined]


def typescript() -> str:
    declarations = Declarations()
    for module in MODULES:
        for value in vars(module).values():
            if isinstance(value, msgspec.StructMeta) and value.__module__ == module.__name__:
                declarations.render(types.type_info(value))
    return "\n".join([HEADER, *declarations.values()])


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        TARGET.write_text(typescript())
    elif TARGET.read_text() != typescript():
        sys.exit("static/wire.d.ts is out of date; run: .venv/bin/python scripts/wire_types.py")
