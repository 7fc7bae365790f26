"""A streaming proxy for any client. Only `settings` can be imported without aiohttp."""
