"""Turning pictures into the inputs that training reads."""
