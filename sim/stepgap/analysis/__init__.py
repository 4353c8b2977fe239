"""From traces to gaps, critical paths, statistics and findings."""
