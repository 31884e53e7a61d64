"""Finding, decoding, labelling and splitting pictures."""
