"""`scenepipe tune`: the best model that the time allows."""
