"""Helpers shared by the tests. The fixtures built on them are in conftest.py."""
