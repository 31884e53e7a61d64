"""corrections.csv: a table of decisions about images, tied to content, where the last row wins."""
