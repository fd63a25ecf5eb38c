"""Running the pipeline for this user: one pass, or for good, with one ingester to a store."""
