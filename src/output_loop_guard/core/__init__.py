"""What every host shares: the transcript, a reply and what a cut leaves of it, stuck steps, and recovery.

Nothing here does I/O, reads a clock or knows an API's format.
"""
