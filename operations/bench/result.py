"""The figures of one run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

PERCENTILES = (50, 90, 95, 99)


@dataclass(frozen=True)
class Result:
    """Every rate and latency is of the requests that succeeded."""

    endpoint: str
    runtime: str
    concurrency: int
    seconds: float
    latencies: Sequence[float] = field(repr=False)
    """In seconds, from the least."""
    failures: Mapping[str, int]
    """By reason."""
    tokens: int | None = None
    hourly: float | None = None
    request_bytes: int = 0
    client_busy: float = 0
    """The part of one core that the sending took."""

    @property
    def failed(self) -> int:
        return sum(self.failures.values())

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    @property
    def token_rate(self) -> float | None:
        return None if self.tokens is None else self.tokens / self.seconds

    @property
    def cost_of_a_million(self) -> float | None:
        return self.hourly / 3600 / self.rate * 1e6 if self.hourly is not None and self.rate else None

    def milliseconds(self, percentile: float) -> float | None:
        """By nearest rank, so it is a latency that some request had."""
        rank = math.ceil(len(self.latencies) * percentile / 100)
        return 1000 * self.latencies[rank - 1] if self.latencies else None

    def summary(self) -> dict[str, object]:
        return {
            "endpoint": self.endpoint,
            "runtime": self.runtime,
            "concurrency": self.concurrency,
            "seconds": self.seconds,
            "succeeded": len(self.latencies),
            "failed": self.failed,
            "failures": dict(self.failures),
            "requestBytes": self.request_bytes,
            "requestsPerSecond": self.rate,
            "tokensPerSecond": self.token_rate,
            "latencyMs": {f"p{each}": self.milliseconds(each) for each in PERCENTILES}
            | {"max": self.milliseconds(100)},
            "usdPerHour": self.hourly,
            "usdPerMillionRequests": self.cost_of_a_million,
        }
