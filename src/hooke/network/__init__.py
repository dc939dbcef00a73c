"""Fully connected networks. Only `training` imports JAX."""
