"""From frames and files to numbers. Modules that need Polars load it on first use."""
