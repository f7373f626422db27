"""A meter that keeps its charges in memory."""

import asyncio
from collections import Counter
from dataclasses import asdict


class Ledger:
    def __init__(self, tokens=float("inf"), requests=float("inf")):
        self.room, self.most_requests = tokens, requests
        self.reserved, self.settled = [], {}

    async def reserve(self, likely):
        await asyncio.sleep(0)
        if self.charged + likely.tokens > self.room or len(self.reserved) >= self.most_requests:
            return None
        self.reserved.append(likely)
        return len(self.reserved) - 1

    async def settle(self, ticket, actual):
        await asyncio.sleep(0)
        assert ticket not in self.settled
        self.settled[ticket] = actual

    @property
    def charges(self):
        return [self.settled.get(ticket, likely) for ticket, likely in enumerate(self.reserved)]

    @property
    def charged(self):
        return sum(charge.tokens for charge in self.charges)

    @property
    def usage(self):
        total = Counter()
        for charge in self.charges:
            total.update({name: count for name, count in asdict(charge).items() if name.endswith("_tokens")})
        return total
