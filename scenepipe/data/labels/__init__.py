"""Label readers: class folders, file names and tables."""
