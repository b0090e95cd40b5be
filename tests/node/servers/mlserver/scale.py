"""An MLServer runtime that multiplies by the number in its model's folder."""

from pathlib import Path

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse
from mlserver.utils import get_model_uri


class Scale(MLModel):
    async def load(self):
        self._factor = int(Path(await get_model_uri(self.settings)).read_text())
        return True

    async def predict(self, payload):
        product = NumpyCodec.decode_input(payload.inputs[0]) * self._factor
        return InferenceResponse(model_name=self.name, outputs=[NumpyCodec.encode_output("y", product)])
