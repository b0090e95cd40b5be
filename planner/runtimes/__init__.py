"""The serving runtimes. Each has its keys, its checks and its command line in one file."""

from .base import Runtime
from .container import Container
from .mlserver import MlServer
from .tfserving import TfServing
from .triton import Triton
from .vllm import Vllm

RUNTIMES: dict[str, type[Runtime]] = {
    "container": Container,
    "tfserving": TfServing,
    "triton": Triton,
    "mlserver": MlServer,
    "vllm": Vllm,
}

__all__ = ["RUNTIMES", "Runtime"]
