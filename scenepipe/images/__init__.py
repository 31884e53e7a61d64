"""Sources of images, and the one way to decode and preprocess them."""
