"""The interactive lesson behind ``hooke lab``."""
