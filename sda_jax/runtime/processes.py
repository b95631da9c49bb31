"""What the processes of a `jax.distributed` job tell each other, through JAX's collectives."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from sda_jax.runtime.padding import pad

# A message of up to this many bytes takes one collective.
_SHORT_MESSAGE = 2**16
# A message starts with two int64: the length of its payload, and its code.
_HEADER = 16
# The payload holds arrays, or the text of the error that has this code. The last is for all others.
_ARRAYS = 0
_ERRORS: dict[int, type[BaseException]] = dict(
    enumerate((KeyboardInterrupt, MemoryError, ValueError, TypeError, OSError, RuntimeError), 1)
)
_SHARED_NOTE = "This error is raised in all processes."


def _mark_as_shared(error: BaseException) -> BaseException:
    """Note on an error that the other processes know of it, so that it is not sent again."""
    error.add_note(_SHARED_NOTE)
    return error


def _code_of(error: BaseException) -> int:
    """The code under which an error is sent."""
    codes = (code for code, kind in _ERRORS.items() if isinstance(error, kind))
    return next(codes, max(_ERRORS))


def _all_gather(message: np.ndarray) -> np.ndarray:
    """A row with the message of each process. All messages must have the same length."""
    try:
        return process_allgather(message)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        lost = RuntimeError(f"Another process was lost, so start the whole job again. {error}")
        raise _mark_as_shared(lost) from None


def _exchange(payload: bytes, code: int = _ARRAYS) -> list[bytes]:
    """Send a payload and return that of every process.

    If this process sends arrays and another sends an error, that error is raised.
    """
    header = np.array([len(payload), code], np.int64).tobytes()
    message = np.frombuffer(header + payload, np.uint8)
    messages = _all_gather(pad(message[:_SHORT_MESSAGE], _SHORT_MESSAGE))
    lengths, codes = messages[:, :_HEADER].copy().view(np.int64).T
    longest = int(lengths.max()) + _HEADER
    if longest > _SHORT_MESSAGE:
        messages = _all_gather(pad(message, 1 << (longest - 1).bit_length()))
    payloads = [x[_HEADER : _HEADER + n].tobytes() for x, n in zip(messages, lengths, strict=True)]
    failed = np.flatnonzero(codes != _ARRAYS)
    if code == _ARRAYS and len(failed):
        process = failed[0]
        error = _ERRORS[codes[process]](f"Process {process}: {payloads[process].decode()}")
        raise _mark_as_shared(error)
    return payloads


def _packed(arrays: Sequence[ArrayLike]) -> bytes:
    """Arrays as bytes. Labels travel as NumPy text or numbers, so nothing is ever unpickled."""
    plain = [x if x.dtype != object else np.array(x.tolist()) for x in map(np.asarray, arrays)]
    buffer = io.BytesIO()
    np.savez(buffer, *plain, allow_pickle=False)
    return buffer.getvalue()


def _unpacked(payload: bytes) -> list[np.ndarray]:
    """The arrays in a payload, with text as Python's strings."""
    with np.load(io.BytesIO(payload)) as arrays:
        return [x.astype(object) if x.dtype.kind == "U" else x for x in arrays.values()]


@dataclass(frozen=True)
class Processes:
    """The processes that hold the parts of one table.

    All of them must call the same methods in the same order.
    """

    count: int = 1

    @property
    def index(self) -> int:
        """This process's position among the processes."""
        return jax.process_index() if self.count > 1 else 0

    def each[Tree](self, tree: Tree) -> list[Tree]:
        """Send a pytree of arrays, and get that of every process. Their shapes may differ."""
        if self.count == 1:
            return [tree]
        if self.count != jax.process_count():
            raise RuntimeError(f"This needs all {self.count} processes that hold the table.")
        leaves, structure = jax.tree.flatten(tree)
        return [jax.tree.unflatten(structure, _unpacked(x)) for x in _exchange(_packed(leaves))]

    def first[Tree](self, tree: Tree) -> Tree:
        """The first process's pytree, so that rounding or chance cannot make processes differ."""
        return self.each(tree)[0]

    def summed(self, tree: PyTree) -> PyTree:
        """The sum of the pytrees of all processes."""
        return jax.tree.map(lambda *leaves: sum(leaves[1:], leaves[0]), *self.each(tree))

    def joined(self, tree: PyTree) -> PyTree:
        """The pytrees of all processes as one, with their arrays end to end."""
        if self.count == 1:
            return tree
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *self.each(tree))

    @contextmanager
    def together(self) -> Iterator[None]:
        """A context in which one process's error is raised by all, and leaves none waiting."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            already_shared = _SHARED_NOTE in getattr(error, "__notes__", ())
            if 1 < self.count == jax.process_count() and not already_shared:
                _exchange(str(error).encode(errors="replace"), _code_of(error))
                _mark_as_shared(error)
            raise
        self.each(())  # hear of an error that another process met after our last exchange


ALONE = Processes()
