"""Facts, the rules between them and the sentences that state them."""
