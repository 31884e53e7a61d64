"""Turning images into the inputs that training reads."""
