"""Writes model/1, the SavedModel that the dev stack serves: y = 2x + 1. It needs TensorFlow 2.19."""

from pathlib import Path

import tensorflow as tf

line = tf.Module()
line.slope, line.offset = tf.Variable(2.0), tf.Variable(1.0)
predict = tf.function(lambda x: {"y": line.slope * x + line.offset}, input_signature=[tf.TensorSpec([None], name="x")])
tf.saved_model.save(line, str(Path(__file__).with_name("model") / "1"), signatures=predict)
