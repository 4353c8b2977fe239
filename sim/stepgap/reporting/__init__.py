"""Results as tables, text, charts and files."""
