"""The model APIs and DSH's messages, to and from the core's records. The live hosts and `scan` read through these alike.

Each API is one file with a subclass of `Dialect`.
"""
