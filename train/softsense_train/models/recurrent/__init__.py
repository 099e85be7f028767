"""Recurrent networks are trained in Keras and exported to TFLite. Only `network` imports TensorFlow."""
