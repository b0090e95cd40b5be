"""Fits a line to points that it makes itself, and resumes from its checkpoint after a lost node."""

import os
from pathlib import Path

import tensorflow as tf

folder = Path(os.environ["CHECKPOINT_DIR"])
folder.mkdir(parents=True, exist_ok=True)
print("GPUs:", tf.config.list_physical_devices("GPU"))

slope, offset, step = tf.Variable(0.0), tf.Variable(0.0), tf.Variable(0)
checkpoints = tf.train.CheckpointManager(tf.train.Checkpoint(slope=slope, offset=offset, step=step), str(folder), 2)
checkpoints.restore_or_initialize()

while step < 300:
    x = tf.random.normal([256])
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((slope * x + offset - (2 * x + 1)) ** 2)
    for variable, gradient in zip((slope, offset), tape.gradient(loss, (slope, offset)), strict=True):
        variable.assign_sub(0.01 * gradient)
    if step.assign_add(1) % 50 == 0:
        checkpoints.save()
        print(f"step {int(step)}: loss {float(loss):.5f}")
print(f"y = {float(slope):.2f}x + {float(offset):.2f}")
