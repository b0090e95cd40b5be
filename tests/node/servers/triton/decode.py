"""The Triton example's first step, with Pillow in place of DALI."""

import io

import numpy as np
import triton_python_backend_utils as triton
from PIL import Image


def pixels(encoded):
    picture = Image.open(io.BytesIO(encoded.tobytes())).convert("L").resize((24, 24), Image.Resampling.BILINEAR)
    grey = np.asarray(picture, np.float32)[..., None]
    return (grey - grey.mean()) / np.sqrt(grey.var() + 1)


class TritonPythonModel:
    def execute(self, requests):
        batches = (triton.get_input_tensor_by_name(request, "image").as_numpy() for request in requests)
        tensors = (triton.Tensor("pixels", np.array([*map(pixels, batch)], np.float32)) for batch in batches)
        return [triton.InferenceResponse([tensor]) for tensor in tensors]
