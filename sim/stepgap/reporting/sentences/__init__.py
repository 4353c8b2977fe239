"""Typed values put into words. Nothing ever reads these sentences back."""
