"""Multiplies by the number in the file beside it, slowly enough that requests are always in flight."""

import time
from pathlib import Path

import triton_python_backend_utils as triton

FACTOR = int(Path(__file__).with_name("factor").read_text())


class TritonPythonModel:
    def execute(self, requests):
        time.sleep(0.02)
        numbers = (triton.get_input_tensor_by_name(request, "x").as_numpy() for request in requests)
        return [triton.InferenceResponse([triton.Tensor("y", x * FACTOR)]) for x in numbers]
