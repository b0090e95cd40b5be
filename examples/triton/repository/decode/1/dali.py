"""Decodes, resizes and normalises. Triton serialises this at load, so it always suits the image's own DALI."""

from nvidia.dali import fn, pipeline_def, types
from nvidia.dali.plugin.triton import autoserialize

SIDE = 24


@autoserialize
@pipeline_def(batch_size=32, num_threads=2, device_id=0)
def decode(decoder="mixed"):
    """`mixed` decodes on the GPU, and the later steps follow the data there."""
    encoded = fn.external_source(name="image", dtype=types.UINT8, ndim=1)
    grey = fn.decoders.image(encoded, device=decoder, output_type=types.GRAY)
    small = fn.resize(grey, size=(SIDE, SIDE), interp_type=types.INTERP_LINEAR, antialias=True)
    return fn.normalize(small, epsilon=1.0, dtype=types.FLOAT)
