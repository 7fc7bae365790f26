"""Runs a command behind a private proxy, for `loop-guard run`.

`agents` describes where each program keeps the URLs of its model APIs. `plan` works out from that where the command
would have sent its requests, and how to point it at the proxy instead. `launch` then runs both.
"""
