"""POST a picture to /classify: as the file `image` of a form, or as JSON, {"image": BASE64}."""

import base64
import io
from pathlib import Path

import numpy as np
from flask import Flask, abort, request
from PIL import Image
from shapes import LABELS, features, forward
from werkzeug.exceptions import HTTPException

WEIGHTS = dict(np.load(Path(__file__).with_name("weights.npz")))
# A small file can unpack to gigabytes. Pillow refuses a picture of twice this.
Image.MAX_IMAGE_PIXELS = 25_000_000

app = Flask(__name__)
app.config["MAX_CONTENT_LENGTH"] = 32 * 1024**2


def sent_bytes():
    if "image" in request.files:
        return request.files["image"].read()
    try:
        return base64.b64decode(request.get_json(silent=True)["image"])
    except (TypeError, KeyError, ValueError):
        abort(400, 'Send the picture as the file `image` of a form, or as JSON: {"image": BASE64}.')


@app.post("/classify")
def classify():
    try:
        row = features(Image.open(io.BytesIO(sent_bytes())))
    except (OSError, ValueError, Image.DecompressionBombError):
        abort(400, "`image` is not a picture that can be read. Send a PNG or a JPEG of up to 50 megapixels.")
    scores = dict(zip(LABELS, forward(WEIGHTS, row)[1].tolist(), strict=True))
    return {"label": max(scores, key=scores.get), "scores": scores}


@app.get("/health")
def health():
    return {"ok": True}


@app.errorhandler(HTTPException)
def as_json(error):
    return {"error": error.description}, error.code
