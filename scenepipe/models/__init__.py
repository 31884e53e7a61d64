"""Backbones, ridge, the head, losses, calibration and OOD detection."""
