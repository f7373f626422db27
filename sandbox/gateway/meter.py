"""How the gateway asks for room in a budget, and reports what was used."""

from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Spend:
    """What one request uses. The four counts do not overlap."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0.0
    is_estimate: bool = field(default=False, kw_only=True)
    """The model has no known price, so the cost is a cautious guess."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens


class Meter(Protocol):
    async def reserve(self, likely: Spend) -> int | None:
        """Charge `likely` and return a ticket. None, or an exception, refuses the request."""

    async def settle(self, ticket: int, actual: Spend) -> None:
        """Replace the ticket's charge. Not called when the reply was lost: the estimate then stays."""
