"""Telling a file's format, and reading its cells."""
