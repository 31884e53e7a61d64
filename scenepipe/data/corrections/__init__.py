"""corrections.csv: label changes that follow an image's content."""
