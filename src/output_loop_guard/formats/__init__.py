"""The model APIs and DSH's messages, to and from the core's records. The hosts and `scan` read through these.

Each API is one file with a subclass of `Dialect`.
"""
