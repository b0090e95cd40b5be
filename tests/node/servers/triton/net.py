"""The Triton example's second step, with numpy in place of ONNX Runtime."""

from pathlib import Path

import numpy as np
import triton_python_backend_utils as triton

WEIGHTS = dict(np.load(Path(__file__).with_name("weights.npz")))


def scores(pixels):
    hidden = np.maximum(pixels.reshape(len(pixels), -1) @ WEIGHTS["w1"] + WEIGHTS["b1"], 0)
    logits = hidden @ WEIGHTS["w2"] + WEIGHTS["b2"]
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


class TritonPythonModel:
    def execute(self, requests):
        batches = (triton.get_input_tensor_by_name(request, "pixels").as_numpy() for request in requests)
        return [triton.InferenceResponse([triton.Tensor("scores", scores(batch))]) for batch in batches]
