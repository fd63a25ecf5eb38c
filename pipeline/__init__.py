"""The stages that carry turns from a source to a sink, and the types that they exchange."""
