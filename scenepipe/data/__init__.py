"""From a source to labelled, split images and their stored inputs."""
