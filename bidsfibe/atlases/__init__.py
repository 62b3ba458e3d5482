"""Label tables, region names and bundled geometry."""
