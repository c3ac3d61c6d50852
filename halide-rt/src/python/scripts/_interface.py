"""The face of a module: its names, classes, signatures, docstrings and type stub.

Rust describes each pipeline to an `Interface` at import. No code is generated from
that and run: the stub is only text, in which a doc comment is an escaped string.
"""

import dataclasses
import enum
import inspect
import keyword
import textwrap
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any, NamedTuple

# A stub's annotations use these, so nothing in it may take their place.
BUILTINS = {"bool", "float", "int", "list", "str", "tuple"}

STUB_HEAD = """\
# Written by `type_stub()`. Do not edit it.
# A plain buffer suits every instance, and so their overloads overlap.
# mypy: disable-error-code="overload-overlap"
import array as _array
import collections.abc as _abc
import dataclasses as _dataclasses
import enum as _enum
import typing as _typing

import numpy as _np
import numpy.typing as _npt

class _DaskArray(_typing.Protocol):
    def __dask_graph__(self) -> _typing.Any: ...

class _CudaArray(_typing.Protocol):
    @property
    def __cuda_array_interface__(self) -> _typing.Any: ...

_Other = _typing.TypeVar("_Other", bound=_DaskArray | _CudaArray)
_Number = _typing.TypeVar("_Number")
_Numbers: _typing.TypeAlias = (
    _abc.Sequence[_Number | _Numbers[_Number]] | _npt.NDArray[_typing.Any]
)
_Fields: _typing.TypeAlias = dict[str, _typing.Any]
_Buffer: _typing.TypeAlias = bytes | bytearray | memoryview | _array.array[_typing.Any]
_Shape: _typing.TypeAlias = int | _abc.Sequence[int]

def type_stub() -> str: ...
"""

# The name and the annotation of each field.
Fields = Sequence[tuple[str, str]]


class Type(NamedTuple):
    """That of a parameter or a result."""

    # "read", "written" or "list" for an array, and otherwise "value".
    kind: str
    # An array's dtype, or a value's annotation.
    text: str
    shape: str

    @property
    def is_buffer(self) -> bool:
        return self.kind in ("read", "written")

    def annotation(self) -> str:
        if self.kind == "value":
            return self.text
        scalar = {"bool": "_np.bool_", "bfloat16": "_typing.Any"}.get(self.text)
        return f"_npt.NDArray[{scalar or '_np.' + self.text}]"

    def description(self) -> str:
        if self.kind != "value":
            return f"{self.text} array of shape {self.shape}"
        text = self.text.replace("_Fields", "dict").replace("_Numbers", "Sequence")
        return text.replace("_typing.", "")


class Instance(NamedTuple):
    generics: list[str]
    parameters: list[Type]
    results: list[Type]


@dataclasses.dataclass
class Function:
    name: str
    doc: list[str]
    # The parameters, the generic parameters, and then every function's keywords.
    names: list[str]
    positional: int
    defaults: dict[int, object]
    schedules: list[str]
    returns_tuple: bool
    instances: list[Instance]

    def is_optional(self, place: int) -> bool:
        return place in self.defaults or place >= len(self.instances[0].parameters)

    def signature(self) -> inspect.Signature:
        make = inspect.Parameter
        return inspect.Signature(
            [
                make(
                    name,
                    make.POSITIONAL_OR_KEYWORD
                    if place < self.positional
                    else make.KEYWORD_ONLY,
                    default=self.defaults.get(place)
                    if self.is_optional(place)
                    else make.empty,
                )
                for place, name in enumerate(self.names)
            ]
        )

    def docstring(self) -> str:
        """The doc comment, and then the types in NumPy's style."""

        def describe(types: Sequence[Type]) -> str:
            return " or ".join(dict.fromkeys(each.description() for each in types))

        parameters = zip(*(each.parameters for each in self.instances), strict=True)
        results = zip(*(each.results for each in self.instances), strict=True)
        generics = zip(*(each.generics for each in self.instances), strict=True)
        types = [
            *map(describe, parameters),
            *(" or ".join(dict.fromkeys(g)) for g in generics),
        ]
        lines = [
            f"{name} : {text}" for name, text in zip(self.names, types, strict=False)
        ]
        if self.schedules:
            lines.append(
                f"schedule : {' or '.join(map(repr, self.schedules))}, optional"
            )
        sections = [textwrap.dedent("\n".join(self.doc)).strip()]
        for title, body in (
            ("Parameters", lines),
            ("Returns", [*map(describe, results)]),
        ):
            if body:
                sections.append("\n".join([title, "-" * len(title), *body]))
        return "\n\n".join(filter(None, sections))

    def stub(self) -> str:
        """Each instance has an overload for NumPy, and one for Dask and CUDA."""
        heads = [self.head(each, for_numpy=True) for each in self.instances]
        if any(each.is_buffer for each in self.instances[0].parameters):
            heads += [self.head(each, for_numpy=False) for each in self.instances]
        heads = list(dict.fromkeys(heads))
        mark = "@_typing.overload\n" if len(heads) > 1 else ""
        doc = textwrap.indent(string_literal(self.docstring()), "    ")
        return "\n".join(f"{mark}{head}:\n{doc}\n" for head in heads)

    def head(self, instance: Instance, for_numpy: bool) -> str:
        types = []
        for each in instance.parameters:
            if not each.is_buffer:
                types.append(each.text)
            elif for_numpy:
                types.append(f"{each.annotation()} | _Buffer")
            else:
                types.append("_typing.Any" if "_Other" in types else "_Other")
        types += ["_typing.Any"] * len(instance.generics)

        results = [each.annotation() for each in instance.results]
        outputs = [each.annotation() for each in instance.results if each.is_buffer]
        if not for_numpy:
            results = [
                "_Other" if each.is_buffer else "_typing.Any"
                for each in instance.results
            ]
            outputs = ["_Other"] * len(outputs)
        names = ", ".join(map(repr, self.schedules))
        types += [
            out_annotation(outputs),
            ["None", "_Shape | None", "_Shape | _abc.Sequence[_Shape | None] | None"][
                min(len(outputs), 2)
            ],
            f"_typing.Literal[{names}] | None" if names else "None",
            "_typing.Any",
            "int | str | None",
        ]
        lines = [
            f"{name}: {annotation}{' = ...' if self.is_optional(place) else ''}"
            for place, (name, annotation) in enumerate(
                zip(self.names, types, strict=True)
            )
        ]
        lines.insert(self.positional, "*")
        returned = ", ".join(results) or "None"
        if results and self.returns_tuple:
            returned = f"tuple[{returned}]"
        listed = "".join(f"    {line},\n" for line in lines)
        return f"def {self.name}(\n{listed}) -> {returned}"


class Interface:
    """Fills a module."""

    def __init__(self, module: ModuleType) -> None:
        self.module = module
        self.public: dict[str, object] = {"type_stub": None}
        # By all that tells one struct or enum from another, except its fields' types.
        self.classes: dict[object, Any] = {}
        # Every annotation that each field of each dataclass has, in any instance.
        self.fields: dict[type, dict[str, dict[str, None]]] = {}
        self.functions: list[Function] = []

    def names(self, names: Sequence[str], taken: Collection[str] = ()) -> list[str]:
        """Gives Python's names for Rust's. One that is taken gains an underscore."""
        chosen: list[str] = []
        for own in names:
            name = f"_{own}" if own.isdigit() else own
            while (
                keyword.iskeyword(name)
                or name in (*BUILTINS, *taken, *chosen)
                or (name != own and name in names)
            ):
                name += "_"
            chosen.append(name)
        return chosen

    def function_name(self, name: str) -> str:
        return self.names([name], self.public)[0]

    def class_name(self, name: str) -> str:
        return self.function_name(without_generics(name))

    def struct(self, name: str, fields: Fields) -> type:
        key = (without_generics(name), *(field for field, _ in fields))
        if key not in self.classes:
            made = self.classes[key] = self.dataclass(self.class_name(name), fields)
            self.public[made.__name__] = made
        self.annotate(self.classes[key], fields)
        return self.classes[key]

    def enumeration(
        self, name: str, variants: Sequence[tuple[str, int, Fields]]
    ) -> tuple[str, list[object]]:
        """Gives the name of its class, and a member or a dataclass for each variant."""
        shape = [
            (own, number, *(field for field, _ in fields))
            for own, number, fields in variants
        ]
        key = (without_generics(name), *shape)
        names = self.names([own for own, _, _ in variants])
        if key not in self.classes:
            made = self.classes[key] = self.enum_class(
                self.class_name(name), names, variants
            )
            self.public[made.__name__] = made
        objects = [getattr(self.classes[key], own) for own in names]
        for variant, (_, _, fields) in zip(objects, variants, strict=True):
            if isinstance(variant, type):
                self.annotate(variant, fields)
        return self.classes[key].__name__, objects

    def enum_class(
        self, name: str, names: list[str], variants: Sequence[tuple[str, int, Fields]]
    ) -> Any:
        named = dict(zip(names, variants, strict=True))
        if not any(fields for _, _, fields in variants):
            members = {own: number for own, (_, number, _) in named.items()}
            make: Any = enum.Enum
            return make(name, members, module=self.module.__name__)
        base = type(name, (), {"__module__": self.module.__name__})
        for own, (_, _, fields) in named.items():
            variant = self.dataclass(own, fields, base)
            variant.__qualname__ = f"{name}.{own}"
            setattr(base, own, variant)
        return base

    def dataclass(self, name: str, fields: Fields, *bases: type) -> type:
        made = dataclasses.make_dataclass(name, fields, bases=bases, frozen=True)
        made.__module__ = self.module.__name__
        return made

    def annotate(self, dataclass: type, fields: Fields) -> None:
        known = self.fields.setdefault(dataclass, {})
        for name, annotation in fields:
            known.setdefault(name, {})[annotation] = None

    def add_function(self, target: Any, instances: list[Any], **facts: Any) -> None:
        typed = [
            Instance(
                generics, [*map(Type._make, parameters)], [*map(Type._make, results)]
            )
            for generics, parameters, results in instances
        ]
        function = Function(instances=typed, **facts)
        target.__name__ = target.__qualname__ = function.name
        target.__module__ = self.module.__name__
        target.__doc__ = function.docstring()
        target.__signature__ = function.signature()
        self.functions.append(function)
        self.public[function.name] = target

    def finish(self) -> None:
        self.public["type_stub"] = self.type_stub
        vars(self.module).update(self.public, __all__=list(self.public))

    def type_stub(self) -> str:
        """Gives the text of this module's `.pyi` file."""
        classes = map(self.class_stub, self.classes.values())
        return "\n".join(
            [STUB_HEAD, *classes, *(each.stub() for each in self.functions)]
        )

    def class_stub(self, made: type, base: str = "") -> str:
        name = made.__name__
        if issubclass(made, enum.Enum):
            head = f"class {name}(_enum.Enum):"
            body = [f"{member.name} = {member.value}" for member in made]
        elif made in self.fields:
            head = f"@_dataclasses.dataclass(frozen=True)\nclass {name}{base}:"
            body = [
                f"{field}: {' | '.join(types)}"
                for field, types in self.fields[made].items()
            ]
        else:
            head = f"class {name}:"
            variants = [each for each in vars(made).values() if isinstance(each, type)]
            body = [self.class_stub(each, f"({name})") for each in variants]
        text = textwrap.indent("\n".join(body).rstrip() or "...", "    ")
        return f"{head}\n{text}\n"


def without_generics(name: str) -> str:
    return name.partition("<")[0].rpartition("::")[2]


def out_annotation(outputs: list[str]) -> str:
    if len(outputs) < 2:
        return " | ".join([*outputs, "None"])
    return f"tuple[{', '.join(f'{each} | None' for each in outputs)}] | None"


def string_literal(text: str) -> str:
    """Gives a string of several lines in ASCII, which nothing in `text` can end."""
    lines = (line.encode("unicode_escape").decode() for line in text.split("\n"))
    escaped = "\n".join(lines).replace('"', '\\"')
    return f'"""{escaped}\n"""'
