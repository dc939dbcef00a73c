"""From a file to a tested model, and from a model and a file to predictions."""
