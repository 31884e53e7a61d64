"""Label readers: class folders, file names and tables. `read.py` joins them into a manifest."""
