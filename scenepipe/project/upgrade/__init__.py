"""Moves a project to the installed release."""
