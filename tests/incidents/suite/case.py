"""What a case is: a way to make a recording, and what should be found in it."""

from collections.abc import Callable
from dataclasses import dataclass

from .stage import Stage


@dataclass(frozen=True)
class Case:
    """`kinds` and `method` follow from what is planted, never from what `explain` says.

    A healthy case has neither, and a cause that lies in no method has no `method`.
    """

    play: Callable[[Stage], None]
    kinds: tuple[str, ...] = ()
    method: str | None = None

    @property
    def name(self) -> str:
        return self.play.__name__.replace("_", "-")
