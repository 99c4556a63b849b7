"""Situations written as data, each played through the module and its rivals on the same load."""
