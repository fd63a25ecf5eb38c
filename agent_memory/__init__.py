"""The product around the pipeline. docs/internals/architecture.md describes its layers."""

__version__ = "0.1.0"
