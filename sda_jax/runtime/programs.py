"""Compiled programs, of which only the most recently used are kept.

JAX keeps a jitted function's code for every shape that it has met. On a CPU, each program takes
tens to hundreds of memory mappings, and Linux kills a process that needs more than 65,530. So
each program here has a jitted function of its own, which can be let go.
"""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import jax
from jaxtyping import PyTree

MOST_PROGRAMS = 1024
MOST_MAPPINGS = 20_000
# One fit may need this many, so they stay even if other code holds most of the mappings.
FEWEST_PROGRAMS = 32
_MAPS = Path("/proc/self/maps")


def count_mappings() -> int:
    """The number of this process's memory mappings, or 0 on a system that does not list them."""
    return _MAPS.read_bytes().count(b"\n") if _MAPS.exists() else 0


class Programs:
    """A bounded store of jitted functions, one for each shape. Threads may share it."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[object, ...], Callable[..., PyTree]] = OrderedDict()
        self._lock = threading.Lock()

    def of(
        self,
        function: Callable[..., PyTree],
        args: tuple[PyTree, ...],
        static: Mapping[str, Hashable],
        options: dict[str, int],
    ) -> Callable[..., PyTree]:
        """The program that runs `function` on arguments with the shapes and types of `args`.

        It has the `static` arguments built in, and is compiled with XLA's `options`.
        """
        leaves, structure = jax.tree.flatten(args)
        shapes = [(getattr(x, "shape", ()), getattr(x, "dtype", type(x))) for x in leaves]
        key = function, structure, *shapes, *static.items(), *options.items()
        with self._lock:
            if (program := self._kept.get(key)) is None:
                self._make_room()
                program = self._kept[key] = _jitted(function, static, options)
            self._kept.move_to_end(key)
        return program

    def _make_room(self) -> None:
        """Let the oldest quarter of the programs go until there is room for another."""
        while len(self._kept) > FEWEST_PROGRAMS and (
            len(self._kept) >= MOST_PROGRAMS or count_mappings() > MOST_MAPPINGS
        ):
            for _ in range(len(self._kept) // 4):
                self._kept.popitem(last=False)
            gc.collect()  # JAX's caches hold programs in reference cycles


def _jitted(
    function: Callable[..., PyTree], static: Mapping[str, Hashable], options: dict[str, int]
) -> Callable[..., PyTree]:
    """Jit a new wrapper of `function`, since JAX's caches know a program by its Python function."""

    def program(*args: PyTree) -> PyTree:
        return function(*args, **static)

    program.__name__ = getattr(function, "__name__", "program")
    return jax.jit(program, compiler_options=options or None)
