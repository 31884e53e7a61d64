"""Duplicate and near-duplicate detection. `find.find_duplicates` is the way in."""
