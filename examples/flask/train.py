"""Draws shapes, trains on them, and writes app/weights.npz and sample.png. It needs numpy and pillow."""

from pathlib import Path

import numpy as np
from app.shapes import LABELS, SIDE, features, forward
from PIL import Image, ImageDraw

HERE = Path(__file__).parent
CANVAS, HIDDEN, EPOCHS, BATCH = 96, 64, 30, 64


def draw(label, chance):
    """A dark shape on light paper, near the middle, filled or in outline."""
    picture = Image.new("RGB", (CANVAS, CANVAS), tuple(chance.integers(170, 256, 3).tolist()))
    pen, ink = ImageDraw.Draw(picture), tuple(chance.integers(0, 110, 3).tolist())
    x, y = (CANVAS / 2 + chance.uniform(-10, 10, 2)).tolist()
    radius, turn, width = chance.uniform(22, 38), chance.uniform(-15, 15), int(chance.integers(3, 8))
    style = {"fill": ink if chance.random() < 0.5 else None, "outline": ink, "width": width}
    if label == "circle":
        pen.circle((x, y), radius, **style)
    elif label == "cross":
        for angle in np.radians([turn, turn + 90]):
            across, down = radius * np.cos(angle), radius * np.sin(angle)
            pen.line((x - across, y - down, x + across, y + down), ink, 2 * width)
    else:
        pen.regular_polygon((x, y, radius), 4 if label == "square" else 3, turn, **style)
    return picture


def examples(count, chance):
    answers = chance.integers(len(LABELS), size=count)
    return np.stack([features(draw(LABELS[answer], chance)) for answer in answers]), answers


def train(rows, answers, chance):
    """Stochastic gradient descent on the cross-entropy."""
    weights = {
        "w1": chance.normal(0, 1 / SIDE, (SIDE * SIDE, HIDDEN)),
        "b1": np.zeros(HIDDEN),
        "w2": chance.normal(0, HIDDEN**-0.5, (HIDDEN, len(LABELS))),
        "b2": np.zeros(len(LABELS)),
    }
    for epoch in range(EPOCHS):
        rate = 0.1 * (1 - epoch / EPOCHS)
        for batch in chance.permutation(len(rows)).reshape(-1, BATCH):
            hidden, scores = forward(weights, rows[batch])
            error = (scores - np.eye(len(LABELS))[answers[batch]]) / BATCH
            blame = error @ weights["w2"].T * (hidden > 0)
            slopes = {"w1": rows[batch].T @ blame, "b1": blame.sum(0), "w2": hidden.T @ error, "b2": error.sum(0)}
            weights = {name: weights[name] - rate * slope for name, slope in slopes.items()}
    return {name: value.astype(np.float32) for name, value in weights.items()}


if __name__ == "__main__":
    chance = np.random.default_rng(0)
    weights = train(*examples(400 * BATCH, chance), chance)
    rows, answers = examples(2000, chance)
    print(f"{(forward(weights, rows)[1].argmax(1) == answers).mean():.1%} of {len(rows)} new drawings are right.")
    np.savez(HERE / "app/weights.npz", **weights)
    draw("triangle", chance).save(HERE / "sample.png")
