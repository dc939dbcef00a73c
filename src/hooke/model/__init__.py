"""The fitted model, which prediction, the model file and export read. It needs only NumPy."""
