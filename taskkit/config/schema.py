"""A constructor's signature is its config schema: check nodes against it, then build them."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING, dataclass, field, replace
from functools import cache
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.errors import PydanticUserError

from taskkit.components import SHARED, Derived, Kind, Node
from taskkit.config.registry import Registry
from taskkit.config.spelling import refuse_misspellings
from taskkit.errors import UserError, near

REQUIRED = inspect.Parameter.empty
_FRACTION = re.compile(r"\s*(\d+(?:\.\d*)?)\s*/\s*(0*[1-9]\d*\.?\d*)\s*")


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Any
    default: Any
    shared: bool
    kind: str | None


@cache
def parameters(factory: Callable[..., Any]) -> dict[str, Parameter]:
    """The config keys of a component."""
    function = factory.__init__ if inspect.isclass(factory) else factory
    if function is object.__init__:
        return {}
    if not callable(factory):
        raise UserError(f"{factory!r:.60} is no class or function, so it cannot be a component.")
    try:
        hints = get_type_hints(function, include_extras=True)
    except NameError as error:
        raise UserError(
            f"the annotations of {factory.__module__}.{factory.__name__} cannot be read ({error}); "
            "import what they name outside `if TYPE_CHECKING`."
        ) from None
    members = getattr(factory, "__dataclass_fields__", {}).values()
    made = {m.name: m.default_factory for m in members if m.default_factory is not MISSING}
    found = {}
    for name, parameter in inspect.signature(factory).parameters.items():
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            raise UserError(
                f"{factory.__module__}.{factory.__name__} takes {parameter}, so its keys cannot "
                "be checked; give it a constructor with named parameters."
            )
        if parameter.kind is not parameter.POSITIONAL_ONLY:
            hint = hints.get(name, Any)
            marks = list(_marks(hint))
            kind = next((mark.name for mark in marks if isinstance(mark, Kind)), None)
            default = made[name]() if name in made else parameter.default
            found[name] = Parameter(name, hint, default, SHARED in marks, kind)
    return found


def _marks(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Annotated:
        yield from hint.__metadata__
    for argument in get_args(hint):
        yield from _marks(argument)


def _is_list(hint: Any) -> bool:
    return get_origin(hint) is list or any(_is_list(argument) for argument in get_args(hint))


@dataclass(frozen=True)
class Component:
    """A validated node. Calling it builds the object."""

    path: str
    factory: Callable[..., Any]
    arguments: dict[str, Any]
    derived: Derived = field(default_factory=dict)
    open_keys: list[Parameter] = field(default_factory=list)
    """Shared parameters that the node leaves unset."""
    kind: str = ""
    name: str = ""

    def __call__(self, *wired: Any) -> Any:
        arguments = dict(self.arguments)
        for parameter in self.open_keys:
            if parameter.name in self.derived:
                arguments[parameter.name] = self.derived[parameter.name]
            elif parameter.name not in arguments and parameter.default is REQUIRED:
                raise UserError(f"{self.path}.{parameter.name}: missing; set it here or in Global.")
        try:
            built = self.factory(*wired, **arguments)
            refuse_misspellings(self.kind, built)
            return built
        except UserError as error:
            if str(error).startswith(self.path):
                raise
            raise UserError(f"{self.path}: {error}") from None


class Schema:
    """Validates nodes, and collects every problem to report them at once."""

    def __init__(self, registry: Registry, global_keys: Node, derived: Derived) -> None:
        self.registry, self.global_keys, self.derived = registry, global_keys, derived
        self.shared_names: set[str] = set()
        self.errors: list[str] = []

    def raise_errors(self) -> None:
        errors = list(dict.fromkeys(self.errors))
        if len(errors) == 1:
            raise UserError(errors[0])
        if errors:
            raise UserError("\n  ".join([f"The config has {len(errors)} problems:", *errors]))

    def component(self, kind: str, node: Any, path: str, also: Iterable[str] = ()) -> Component:
        """Validate `{name: X, key: ...}`, `{X: {key: ...}}` or `X`."""
        try:
            name, keys, path = _split(node, path, self.registry.default(kind))
            return self.named(kind, name, keys, path, also)
        except UserError as error:
            self.errors.append(f"{path}: {error}")
            return Component(path, object, {})

    def named(self, kind: str, name: str, keys: Node, path: str, also: Iterable[str]) -> Component:
        component = self.bind(self.registry.resolve(kind, name), keys, path, also)
        return replace(component, kind=kind, name=name)

    def bind(
        self, factory: Callable[..., Any], keys: Node, path: str, also: Iterable[str] = ()
    ) -> Component:
        """Check `keys` against `factory`. `also` are valid keys that someone else reads."""
        known = parameters(factory)
        self.unknown(keys, [*known, *also], f"{path}.")
        component = Component(path, factory, {}, self.derived)
        for name, parameter in known.items():
            source, where = keys, f"{path}.{name}"
            if parameter.shared:
                self.shared_names.add(name)
                if keys.get(name) is None:
                    component.open_keys.append(parameter)
                    source, where = dict(self.global_keys), f"Global.{name}"
            if name in source and (source[name] is not None or _takes_null(parameter)):
                component.arguments[name] = self._value(parameter, source[name], where)
            elif parameter.default is REQUIRED and not parameter.shared:
                self.errors.append(f"{where}: missing; it has no default.")
        return component

    def unknown(self, keys: Iterable[Any], known: list[str], prefix: str) -> None:
        listed = False
        for key in keys:
            if key not in known:
                hint = near(str(key), known, f"taskkit list {self.registry.name}")
                if hint.startswith("known"):  # which is the same for every key
                    hint, listed = "remove it" + ("" if listed else f" ({hint})"), True
                elif hint.startswith("nearest"):
                    hint = f"remove it ({hint})"
                self.errors.append(f"{prefix}{key}: unknown key; {hint}")

    def _value(self, parameter: Parameter, value: Any, path: str) -> Any:
        if parameter.kind is None:
            return self._validate(parameter.annotation, value, path)
        if value is None:
            return None
        if not _is_list(parameter.annotation):
            return self.component(parameter.kind, value, path)
        if not isinstance(value, list):
            self.errors.append(f"{path}: expected a list, each item starting with '- '.")
            return []
        return [self.component(parameter.kind, node, f"{path}.{i}") for i, node in enumerate(value)]

    def _validate(self, annotation: Any, value: Any, path: str) -> Any:
        adapter, failures = _adapter(annotation), []
        for spelling in (value, _respell(value, _fraction), _respell(value, _digits)):
            try:
                return adapter.validate_python(spelling)
            except ValidationError as error:
                failures.append(error.errors())
        reasons = []
        for failure in failures[0]:
            # A union's member names appear among the places; only real keys help the user.
            inner = [str(at) for at in failure["loc"] if isinstance(at, int) or at in repr(value)]
            reason = failure["msg"].removeprefix("Value error, ").removeprefix("Input ")
            reasons.append(f"item {'.'.join(inner)}: {reason}" if inner else reason)
        why = ", or ".join(dict.fromkeys(reasons))
        self.errors.append(f"{path}: got {value!r:.80}, but {why}.")
        return None


def _split(node: Any, path: str, default: str | None) -> tuple[str, Node, str]:
    if isinstance(node, str):
        return node, {}, path
    if isinstance(node, dict):
        keys = dict(node)
        if name := keys.pop("name", None) or default:
            return str(name), keys, path
        if len(keys) == 1:
            ((name, inner),) = keys.items()
            if inner is None or isinstance(inner, dict):
                return str(name), inner or {}, f"{path}.{name}"
    if node is None:
        raise UserError("missing; add this section, with a name.")
    raise UserError("expected a component: a mapping with a `name`, or `- Name:` in a list.")


def _takes_null(parameter: Parameter) -> bool:
    """Elsewhere an empty key means the default."""
    try:
        _adapter(parameter.annotation).validate_python(None)
    except ValidationError:
        return False
    return True


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # a model or dataclass brings its own config
        return TypeAdapter(annotation)


def _respell(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_respell(item, change) for item in value]
    return change(value)


def _fraction(value: Any) -> Any:
    match = _FRACTION.fullmatch(value) if isinstance(value, str) else None
    return float(match[1]) / float(match[2]) if match else value


def _digits(value: Any) -> Any:
    return str(value) if type(value) is int else value
