"""Runs the two steps on picture files, with no Triton and no GPU. It needs nvidia-dali-cuda120 and onnxruntime."""

import runpy
import sys
from pathlib import Path

import numpy as np
import onnxruntime

REPOSITORY = Path(__file__).with_name("repository")


def scores(files):
    decode = runpy.run_path(str(REPOSITORY / "decode/1/dali.py"))["decode"]
    pipeline = decode("cpu", batch_size=len(files), device_id=None, prefetch_queue_depth=1)
    (pixels,) = pipeline.run(image=[np.fromfile(file, np.uint8) for file in files])
    net = onnxruntime.InferenceSession(REPOSITORY / "net/1/model.onnx")
    return net.run(["scores"], {"pixels": pixels.as_array()})[0]


if __name__ == "__main__":
    files = sys.argv[1:] or [Path(__file__).parent.parent / "flask/sample.png"]
    labels = (REPOSITORY / "net/labels.txt").read_text().split()
    for file, row in zip(files, scores(files), strict=True):
        print(f"{file}: {labels[row.argmax()]} ({row.max():.1%})")
