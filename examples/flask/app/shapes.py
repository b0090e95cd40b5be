"""A classifier of drawn shapes: one hidden layer over a small grey copy of the picture."""

import numpy as np
from PIL import Image

LABELS = ("circle", "square", "triangle", "cross")
SIDE = 24


def features(picture):
    """Standardised, so that the colours of the ink and the paper do not matter."""
    grey = np.asarray(picture.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR), np.float32).ravel()
    return (grey - grey.mean()) / np.sqrt(grey.var() + 1)


def forward(weights, rows):
    """The hidden layer, and each label's probability."""
    hidden = np.maximum(rows @ weights["w1"] + weights["b1"], 0)
    logits = hidden @ weights["w2"] + weights["b2"]
    odds = np.exp(logits - logits.max(-1, keepdims=True))
    return hidden, odds / odds.sum(-1, keepdims=True)
