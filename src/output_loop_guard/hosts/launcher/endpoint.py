"""The records in which `agents` describes a program."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .command import Command, Place


@dataclass(frozen=True)
class Vendor:
    """The API that a program uses when nobody has given it a URL."""

    url: str
    key_shape: re.Pattern[str] | None = None
    """Set where other providers imitate the API. A key of another shape was meant for one of them."""


OPENAI = Vendor("https://api.openai.com/v1", re.compile(r"sk-(proj|svcacct|admin)-|sk-.*T3BlbkFJ|ek_"))
ANTHROPIC = Vendor("https://api.anthropic.com/v1", re.compile("sk-ant-"))
GEMINI = Vendor("https://generativelanguage.googleapis.com", re.compile(r"AIza|AQ\."))
OLLAMA = Vendor("http://127.0.0.1:11434")
OPENROUTER = Vendor("https://openrouter.ai/api/v1")


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """One base URL that a program may send model requests to."""

    name: str
    """The provider's name, as `--upstream NAME=URL` takes it."""
    places: Sequence[Place] = ()
    """Everywhere that the program looks for the URL. An earlier place wins over a later one."""
    selected: bool = False
    """Whether the command is known to start with this provider."""
    obstacle: str | None = None
    """Why the endpoint cannot be guarded, whatever its URL is."""
    version_path: str = ""
    """What the program expects at the end of a base URL, which `--upstream` may leave out."""

    default: Vendor | None = None
    """Where the program goes if every place is empty."""
    keys: Sequence[Place] = ()
    """Everywhere that the program may find its key."""
    without_key: str | None = None
    """Why `default` cannot be assumed if no key is found. `None` assumes it anyway."""
    default_obstacle: str | None = None
    """Why `default` cannot be assumed even with a key."""
    default_variables: Mapping[str, str] = field(default_factory=dict)
    """Keeps features on that the program turns off when its URL is not `default`."""


@dataclass(frozen=True)
class Agent:
    names: tuple[str, ...]
    """Its command, and then the package that `npx` or `uvx` would be given."""
    endpoints: Callable[[Command], Iterable[Endpoint]]
    silence: str
    """The likely cause when the program was pointed at the proxy, but no request came."""


EVERY_PROVIDER = "every provider"
SUBSCRIPTION = "it has no API key that loop-guard can see, and a subscription login is not guarded"
ELSEWHERE = "its model requests are made by another process"
SANDBOX = "its sandbox cannot reach the proxy"

_NETWORK_VARIABLES = (
    *("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"),
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CODEX_CA_CERTIFICATE"),
)
OWN_NETWORK = "it has proxy or TLS settings of its own"


def if_set(reason: str, places: Iterable[Place]) -> str | None:
    """An obstacle that applies if any of the places is switched on."""
    for place in places:
        if place.value and str(place.value).lower() not in ("0", "false", "no", "off"):
            return f"{reason} ({place.where})"
    return None


def own_network(command: Command, places_of: Callable[[str], Iterable[Place]]) -> str | None:
    """The obstacle if a program's files change how it connects. Our proxy follows only the environment."""
    places = (
        place for name in _NETWORK_VARIABLES for place in places_of(name) if place.value != command.variables.get(name)
    )
    return if_set(OWN_NETWORK, places)
