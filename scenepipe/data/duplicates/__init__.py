"""The steps behind `duplicates.find_copies`. docs/duplicates.md gives the method."""
