"""What the servers of `scenepipe serve` and `scenepipe review` share."""
