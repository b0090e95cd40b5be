"""What vLLM needs of each GPU: weights, working memory and the KV cache. docs/fit.md has the method."""

from bisect import bisect_right
from dataclasses import dataclass

from ..catalogue import Gpu, Size, sizes
from ..prices import Prices
from ..units import GIB
from .shape import Shape
from .weights import DTYPE_BYTES

UTILIZATION = 0.9
SHORTEST_USEFUL = 2048
BFLOAT16_CAPABILITY = 8.0
# Their activations pass float16's range, so they answer with nothing, and vLLM refuses them in it.
OVERFLOW_IN_FLOAT16 = ("gemma2", "gemma3", "gemma3_text", "shieldgemma2", "glm4")
QUANTIZATION_CAPABILITY = {"mxfp4": 8.0, "fbgemm_fp8": 8.0, "experts_int8": 8.0}

_BLOCK = 16
_BATCHED_TOKENS = 2048
_LONGEST_TRIED = 2**24


def default_dtype(shape: Shape, gpu: Gpu) -> str:
    overflows = shape.family in OVERFLOW_IN_FLOAT16
    if gpu.capability < BFLOAT16_CAPABILITY:
        return "float32" if overflows else "float16"
    return "float16" if shape.dtype == "float16" and not overflows else "bfloat16"


def divides(shape: Shape, gpus: int) -> bool:
    """Each GPU takes whole heads. With fewer KV heads than GPUs, each is copied to several."""
    kv_heads = 1 if shape.latent_size else shape.kv_heads or 1
    return shape.heads % gpus == 0 and max(kv_heads, gpus) % min(kv_heads, gpus) == 0


@dataclass(frozen=True)
class Load:
    """One model on some GPUs. The figures are bytes on each."""

    shape: Shape
    gpus: int
    dtype: str
    budget: int
    kv_bytes: int | None = None
    offloaded: int = 0

    @property
    def weights(self) -> int:
        return max(0, self.shape.weights.size(self.dtype) // self.gpus - self.offloaded)

    @property
    def overhead(self) -> int:
        """The peak is in sampling, which holds several copies of the logits of 256 sequences."""
        return int((0.2 + self.shape.vocabulary * 8.8e-6 + (0.5 if self.gpus > 1 else 0)) * GIB)

    @property
    def free(self) -> int:
        return self.budget - self.weights - self.overhead

    def cache(self, tokens: int) -> int:
        """For one request of this length, which is the least that vLLM will start with."""
        shape = self.shape
        values = shape.latent_size or 2 * max(1, shape.kv_heads // self.gpus) * shape.head_size
        kept = shape.full_layers * tokens + shape.windowed_layers * min(tokens, shape.window + _BATCHED_TOKENS)
        return values * (self.kv_bytes or DTYPE_BYTES[self.dtype]) * kept

    @property
    def longest(self) -> int:
        """The longest context that fits, and that the model has."""
        limit = self.shape.longest or _LONGEST_TRIED
        if self.cache(limit) <= self.free:
            return limit
        return max(0, bisect_right(range(0, limit, _BLOCK), self.free, key=self.cache) - 1) * _BLOCK


@dataclass(frozen=True)
class Option:
    size: Size
    load: Load
    hourly: float


def least_context(shape: Shape) -> int:
    return min(shape.longest or SHORTEST_USEFUL, SHORTEST_USEFUL)


def options(shape: Shape, context: int, prices: Prices, dtype: str | None = None) -> list[Option]:
    """Each size that holds the model, on the fewest of its GPUs, cheapest first."""
    found = []
    for size in sizes().values():
        if not size.gpu or not prices.offered(size):
            continue
        needs = max(
            QUANTIZATION_CAPABILITY.get(shape.quantization or "", 0), BFLOAT16_CAPABILITY * (dtype == "bfloat16")
        )
        own, budget = dtype or default_dtype(shape, size.gpu), int(size.gpu.memory * UTILIZATION)
        loads = (Load(shape, gpus, own, budget) for gpus in (1, 2, 4, 8) if gpus <= size.gpus and divides(shape, gpus))
        load = next((load for load in loads if load.cache(context) <= load.free), None)
        if load and size.gpu.capability >= needs:
            found.append(Option(size, load, prices.hourly(size)))
    return sorted(found, key=lambda option: (option.hourly, option.size.name))
