"""The checks of a public function's arguments, which it makes from their annotated shapes."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from functools import cache, wraps
from types import NoneType, UnionType
from typing import NamedTuple, TypeVar, Union, get_args, get_origin

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from sda_jax.core.numerics.meshes import on_automatic_axes

# An axis such as `n`, `2p` or `p+1`.
_AXIS = re.compile(r"(?P<factor>\d*)(?P<name>[a-z_]+)(\+(?P<offset>\d+))?")


@contextmanager
def standard_promotion() -> Iterator[None]:
    """Promote ranks and types as JAX does by default, however strict the caller's settings are.

    A rule for derivatives needs it too, since it runs after its function has returned.
    """
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


class _Expected(NamedTuple):
    """What an annotation asks for: any `axes`, the `classes` of cells, and any tuple's `fields`."""

    axes: tuple[str, ...] | None
    may_be_number: bool
    classes: tuple[type, ...]
    fields: dict[str, object]


def _alternatives(annotation: object) -> list[object]:
    """The types that an annotation allows, other than None."""
    if isinstance(annotation, TypeVar):
        return list(annotation.__constraints__)
    if get_origin(annotation) in (Union, UnionType):
        return [each for each in get_args(annotation) if each is not NoneType]
    return [annotation]


@cache
def _expected(annotation: object) -> _Expected:
    allowed = _alternatives(annotation)
    types = [getattr(each, "array_type", each) for each in allowed]
    are_cells = bool(types) and all(map(is_dataclass, types))
    shapes = [tuple(each.dim_str.split()) for each in allowed if hasattr(each, "dim_str")]
    if not shapes and (are_cells or annotation == ArrayLike):
        shapes = [("...",)]
    is_tuple = len(allowed) == 1 and hasattr(allowed[0], "_fields")
    return _Expected(
        axes=shapes[0] if shapes else None,
        may_be_number=float in allowed or bool in allowed,
        classes=tuple(each for each in types if are_cells and isinstance(each, type)),
        fields=allowed[0].__annotations__ if is_tuple else {},
    )


@dataclass
class _Call:
    """The lengths that the arguments of one call have given to their named axes so far."""

    function: str
    lengths: dict[str, int] = field(default_factory=dict)
    batch: tuple[int, ...] = ()
    # The arguments that have passed, each with its axes and its shape in words.
    passed: list[tuple[tuple[str, ...], str]] = field(default_factory=list)

    def check(self, name: str, value: object, annotation: object) -> None:
        """Refuse an argument that is not of the annotated kind or shape."""
        if value is None:
            return
        self._refuse_pandas(name, value)
        expected = _expected(annotation)
        if expected.classes and not isinstance(value, expected.classes):
            wanted = " or ".join(f"core.{each.__name__}" for each in expected.classes)
            raise TypeError(
                f"{self.function}: {name} must be {wanted}, not {type(value).__name__}."
            )
        for part, inner in expected.fields.items():
            self._check_shape(f"{name}.{part}", getattr(value, part, None), _expected(inner))
        self._check_shape(name, value, expected)

    def _refuse_pandas(self, name: str, value: object) -> None:
        for leaf in jax.tree.leaves(value):
            if any(base.__module__.startswith("pandas") for base in type(leaf).__mro__):
                raise TypeError(
                    f"{self.function}: {name} holds a pandas {type(leaf).__name__} of shape "
                    f"{getattr(leaf, 'shape', ())}. Convert cells with sda.as_histograms or "
                    "sda.as_intervals, and numbers with .to_numpy()."
                )

    def _check_shape(self, name: str, value: object, expected: _Expected) -> None:
        if expected.axes is None or value is None or hasattr(value, "_fields"):
            return
        if isinstance(value, list | tuple):
            raise TypeError(f"{self.function}: {name} must be an array. Use jnp.asarray.")
        try:
            shape = tuple(getattr(value, "shape", ()))
        except ValueError as error:  # the arrays of some cells do not fit together
            raise ValueError(f"{self.function}: in {name}, {error}") from None
        if expected.may_be_number and not shape:
            return
        axes, text = expected.axes, f"{name} has the shape {shape}"
        if not self._fits(axes, shape):
            related = [words for others, words in self.passed if _names(others) & _names(axes)]
            needed = f"({', '.join(axes)}{',' if len(axes) == 1 else ''})"
            where = f", where {' and '.join(related)}" if related else ""
            raise ValueError(f"{self.function}: {text}, but needs {needed}{where}.")
        self.passed.append((axes, text))

    def _fits(self, axes: tuple[str, ...], shape: tuple[int, ...]) -> bool:
        """Whether a shape has these axes, of which `...` stands for any that broadcast."""
        if "..." in axes:
            i, extra = axes.index("..."), len(shape) - len(axes) + 1
            if extra < 0 or not self._broadcasts(shape[i : i + extra]):
                return False
            axes, shape = axes[:i] + axes[i + 1 :], shape[:i] + shape[i + extra :]
        return len(axes) == len(shape) and all(map(self._fits_one, axes, shape, strict=True))

    def _broadcasts(self, shape: tuple[int, ...]) -> bool:
        try:
            self.batch = jnp.broadcast_shapes(self.batch, shape)
        except ValueError:
            return False
        return True

    def _fits_one(self, axis: str, length: int) -> bool:
        parts = _AXIS.fullmatch(axis)
        assert parts is not None
        count, rest = divmod(length - int(parts["offset"] or 0), int(parts["factor"] or 1))
        return rest == 0 and self.lengths.setdefault(parts["name"], count) == count


def _names(axes: tuple[str, ...]) -> set[str]:
    return {parts["name"] if (parts := _AXIS.fullmatch(axis)) else axis for axis in axes}


def checked[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Make a function public: it checks its arguments, and runs under any settings and any mesh.

    Arrays must have their annotated shapes. Cells and `ArrayLike` arguments that have none must
    broadcast together. Under `jit`, the checks cost nothing once the function is traced.
    """
    signature = inspect.signature(function)

    @wraps(function, updated=())
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        this_call = _Call(f"core.{function.__name__}")
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            this_call.check(name, value, signature.parameters[name].annotation)
        with standard_promotion():
            return on_automatic_axes(lambda args, named: function(*args, **named), args, kwargs)

    return call
