"""What the processes of a `jax.distributed` job tell each other, through JAX's collectives."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from sda_jax.runtime.padding import pad

# A message of up to this many bytes takes one collective. It starts with its length and its kind.
_SHORT, _HEADER = 2**16, 16
# The kinds of message: arrays, or the text of one of these errors.
_KINDS = (None, KeyboardInterrupt, MemoryError, ValueError, TypeError, OSError, RuntimeError)
_SHARED = "This error is raised in all processes."


def _known_to_all(error: BaseException) -> BaseException:
    error.add_note(_SHARED)
    return error


def _collective(message: np.ndarray) -> np.ndarray:
    try:
        return process_allgather(message)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        lost = RuntimeError(f"Another process was lost, so start the whole job again. {error}")
        raise _known_to_all(lost) from None


def _exchange(payload: bytes, kind: int = 0) -> list[bytes]:
    """Every process's payload. If we send arrays and another sends an error, that is raised."""
    message = np.frombuffer(np.array([len(payload), kind], np.int64).tobytes() + payload, np.uint8)
    messages = _collective(pad(message[:_SHORT], _SHORT))
    lengths, kinds = messages[:, :_HEADER].copy().view(np.int64).T
    if (longest := int(lengths.max()) + _HEADER) > _SHORT:
        messages = _collective(pad(message, 1 << (longest - 1).bit_length()))
    payloads = [x[_HEADER : _HEADER + n].tobytes() for x, n in zip(messages, lengths, strict=True)]
    if kinds.any() and not kind:
        i = np.flatnonzero(kinds)[0]
        raise _known_to_all(_KINDS[kinds[i]](f"Process {i}: {payloads[i].decode()}"))  # type: ignore[misc]
    return payloads


def _packed(arrays: Sequence[Any]) -> bytes:
    """Labels travel as NumPy text or numbers, so that nothing is ever unpickled."""
    plain = [x if x.dtype != object else np.array(x.tolist()) for x in map(np.asarray, arrays)]
    np.savez(buffer := io.BytesIO(), *plain, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(payload: bytes) -> list[np.ndarray]:
    with np.load(io.BytesIO(payload)) as arrays:
        return [x.astype(object) if x.dtype.kind == "U" else x for x in arrays.values()]


@dataclass(frozen=True)
class Processes:
    """Those that hold parts of one table. All must call the same methods in the same order."""

    count: int = 1

    @property
    def index(self) -> int:  # type: ignore[override]
        """This process's place among them."""
        return jax.process_index() if self.count > 1 else 0

    def each(self, tree: Any) -> list[Any]:
        """A pytree of arrays from each process. Their shapes may differ."""
        if self.count == 1:
            return [tree]
        if self.count != jax.process_count():
            raise RuntimeError(f"This needs all {self.count} processes that hold the table.")
        leaves, structure = jax.tree.flatten(tree)
        return [jax.tree.unflatten(structure, _unpacked(x)) for x in _exchange(_packed(leaves))]

    def first(self, tree: Any) -> Any:
        """The first process's pytree, so that rounding or chance cannot make their ways part."""
        return self.each(tree)[0]

    def summed(self, tree: Any) -> Any:
        """The sum of their pytrees."""
        return jax.tree.map(lambda *leaves: sum(leaves[1:], leaves[0]), *self.each(tree))

    def joined(self, tree: Any) -> Any:
        """Their arrays end to end."""
        if self.count == 1:
            return tree
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *self.each(tree))

    @contextmanager
    def together(self) -> Iterator[None]:
        """Work in which one process's error is raised by all, and leaves none waiting."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            known = _SHARED in getattr(error, "__notes__", ())
            if 1 < self.count == jax.process_count() and not known:
                kinds = (i for i, kind in enumerate(_KINDS) if kind and isinstance(error, kind))
                _exchange(str(error).encode(errors="replace"), next(kinds, len(_KINDS) - 1))
                _known_to_all(error)
            raise
        self.each(())


ALONE = Processes()
