"""What differs between the searches of different fits: their starts, samples and moves."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, PyTree

from sda_jax.core.solvers.algorithm import Algorithm, Runs
from sda_jax.core.solvers.racing import UNLIMITED, Schedule
from sda_jax.core.solvers.strays import Strays

# Gives each unit's squared distance from the centre of all.
Remoteness = Callable[[PyTree], Float[Array, " n"]]


class Sizes(NamedTuple):
    """The numbers of units in the stages of a search.

    With over `most_unsampled` units, the starts run on a `sample`. With a `contest`, the best of
    them are then compared on that many units, and only the winner is finished on all.
    """

    most_unsampled: int
    sample: int
    contest: int | None = None


class Move[Parameters](NamedTuple):
    """Parameters with one cluster moved to some strays, and whether that could gain."""

    parameters: Parameters
    promising: Bool[Array, ""]


class Strategy[Data, Parameters](ABC):
    """How the starts of one `algorithm` are drawn and raced. A subclass is a pytree.

    Each start gets at most `max_iter` steps.
    """

    algorithm: Algorithm
    max_iter: ArrayLike

    @property
    @abstractmethod
    def sizes(self) -> Sizes:
        """The numbers of units in the stages of the search."""

    @abstractmethod
    def explore(
        self, units: Data, weights: Float[Array, " n"], key: Array, sampled: bool
    ) -> Runs[Parameters]:
        """Draw starts and `race` them. If the units are `sampled`, give only the finalists."""

    @property
    def remoteness(self) -> Remoteness | None:
        """A module-level function by which samples favour remote units, if they are to."""
        return None

    @property
    def rough(self) -> Algorithm:
        """The algorithm for any contest, which may stop earlier than the final one."""
        return self.algorithm

    @property
    def finishing(self) -> Schedule:
        """The race of the finalists on all units."""
        return Schedule(at_once=1)


class MovingStrategy[Data, Parameters](Strategy[Data, Parameters]):
    """A strategy for clusters, which may end by moving one to units that the starts have missed.

    A move must raise the score by `least_gain`, and do so within `patience` steps.
    """

    patience: ClassVar[int] = UNLIMITED

    @property
    @abstractmethod
    def least_gain(self) -> ArrayLike:
        """The gain in score below which a move has failed."""

    @property
    def most_moves(self) -> ArrayLike:
        """The number of moves after which the search stops."""
        return UNLIMITED

    @abstractmethod
    def strays(self, parameters: Parameters, units: Data, weights: Float[Array, " n"]) -> Strays:
        """Find the units that these parameters fit worst."""

    @abstractmethod
    def moved(self, parameters: Parameters, strays: Strays) -> Move[Parameters]:
        """Move one cluster to the best clump of strays."""
