"""Chooses the exchange for a request."""

from ..core.recovery import Recovery
from ..formats.body import Body
from ..formats.dialect import Dialect
from .choices import ChoicesExchange
from .exchange import Exchange
from .request import Request, Unguarded
from .streamed import StreamedExchange
from .whole import WholeExchange


def start(request: Request, dialect_class: type[Dialect], recovery: Recovery) -> Exchange:
    """An exchange with its first `ask` set, or with its answer ready. Raises `Unguarded`."""
    try:
        dialect = dialect_class.from_sender(Body(request.body), request.path, request.sender)
    except ValueError:  # the upstream's own error will say more than ours could
        raise Unguarded("a request that could not be read") from None
    if dialect.unguardable or (dialect.streaming and dialect.several_choices):
        raise Unguarded(dialect.unguardable or "a stream with several choices")
    kind = StreamedExchange if dialect.streaming else ChoicesExchange if dialect.several_choices else WholeExchange
    exchange = kind(request, dialect, recovery)
    exchange.open()
    return exchange
