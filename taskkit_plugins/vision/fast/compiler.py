"""Turns a Python function into machine code through numba, and keeps the code on disk.

numba's own cache misses a change in another file or in the vector width, and reading it starts
the whole compiler, which costs each process a second and 70 MB.
"""

import hashlib
import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from taskkit import runtime
from taskkit_plugins.vision.fast import processor

Floats = Annotated[Any, "float32 *"]
"""In a compiled function's signature: a pointer to float32. Python passes a tensor or address."""
Ints = Annotated[Any, "int64 *"]

_KINDS = {Floats: types.CPointer(types.float32), Ints: types.CPointer(types.int64)}
_HERE = Path(__file__).parent
_lock = threading.RLock()
_routines: list["Compiled"] = []


@cache
def _key(*sources: Path) -> str:
    """Stands for everything that the machine code depends on."""
    facts = numba.__version__, processor.NAME, processor.FEATURES, processor.BFLOAT16
    digest = hashlib.sha256(repr(facts).encode())
    for source in sources:
        digest.update(source.read_bytes())
    return f"{processor.NAME}-{processor.LANES}-{digest.hexdigest()[:16]}"


def _sources(function: Callable[..., None]) -> list[Path]:
    return sorted({*_HERE.glob("*.py"), Path(inspect.getfile(function))})


def _folders() -> list[Path]:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [Path(chosen)] if chosen else [_HERE / "__pycache__", runtime.cache_folder("kernels")]


def _read(name: str) -> bytes | None:
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # damaged code would crash
                return stored[32:]
    return None


def _keep(name: str, code: bytes) -> None:
    """With nowhere to write, the next process compiles it again."""
    for folder in _folders():
        with suppress(OSError):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=(folder / name).parent, delete=False) as file:
                file.write(hashlib.sha256(code).digest() + code)
            Path(file.name).chmod(0o644)
            Path(file.name).replace(folder / name)
            return


def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor.NAME, processor.FEATURES, opt=3, jit=True)


class Compiled:
    """A function of `Floats`, `Ints` and integers that returns nothing and cannot raise.

    Its machine code has numba's convention: two pointers, for the result and for an exception,
    come before the arguments.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.symbol = f"taskkit.{function.__module__.rpartition('.')[2]}.{function.__name__}"
        parameters = inspect.signature(function).parameters.values()
        self.kinds = tuple(_KINDS.get(p.annotation, types.int64) for p in parameters)
        self._address = 0

    def address(self) -> int:
        """Where the code is. The first call reads or compiles it."""
        if not self._address:
            with _lock:
                self._address = self._address or self._load()
        return self._address

    def _load(self) -> int:
        name = f"{_key(*_sources(self.function))}/{self.symbol}"
        if (code := _read(name)) is None:
            _keep(name, code := _machine().emit_object(self._module()))
        for other in _routines:
            if other is not self and f"{other.symbol}\0".encode() in code:
                other.address()
        # An engine needs a module. Generating even an empty one's code would page in 20 MB.
        self._engine = llvm.create_mcjit_compiler(spare := llvm.parse_assembly(""), _machine())
        self._engine.remove_module(spare)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        address = self._engine.get_function_address(self.symbol)
        llvm.add_symbol(self.symbol, address)
        return address

    def _module(self) -> Any:
        bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
        typed = numba.njit(types.void(*self.kinds), error_model="numpy", **bare)(self.function)
        module = llvm.parse_assembly(typed.inspect_llvm(self.kinds))
        module.get_function(typed.overloads[self.kinds].fndesc.mangled_name).name = self.symbol
        return module


def call(builder: Any, function: Callable[[Any], Any], arguments: list[Any]) -> None:
    """Emit a call of `Compiled` code. `function` gives the callee, given its type."""
    unused = cgutils.alloca_once(builder, ir.IntType(64))
    arguments = [unused, unused, *arguments]
    builder.call(function(ir.FunctionType(ir.IntType(32), [a.type for a in arguments])), arguments)


def routine(function: Callable[..., None]) -> Any:
    """Decorates a function that kernels call. It is compiled once, not again into each of them."""
    _routines.append(compiled := Compiled(function))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        given = cgutils.unpack_tuple(builder, values[0]), signature.args[0], compiled.kinds
        call(
            builder,
            lambda kind: cgutils.get_or_insert_function(builder.module, kind, compiled.symbol),
            [context.cast(builder, *argument) for argument in zip(*given, strict=True)],
        )

    @intrinsic
    def caller(_: Any, *arguments: Any) -> Any:
        compiled.address()
        return types.void(types.StarArgTuple.from_types(arguments)), lower

    return caller
