"""Finds the tables that name the images, and reads labels, sets and groups from them."""
