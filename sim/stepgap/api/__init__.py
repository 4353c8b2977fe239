"""The Python API. Each command of the CLI is one function here."""
