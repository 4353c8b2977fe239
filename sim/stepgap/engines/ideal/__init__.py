"""The ideal engines: a release rule and an order, with no overhead."""
