"""Gateway replicas on Ray Serve."""

from collections.abc import Mapping
from typing import Any

from duplex.errors import SetupError
from duplex.runtime.extras import require
from duplex.settings import ServerSettings

__all__ = ["build"]


def build(args: Mapping[str, Any]) -> Any:
    """The Serve application, for `serve run`, a Serve config's `import_path`, or `serve.run`.

    `args` are settings, and `deployment` for Ray's own options. Raises SetupError.
    """
    settings = ServerSettings.read({name: value for name, value in args.items() if name != "deployment"})
    if not (settings.api_keys or settings.allow_anyone):
        raise SetupError(
            "anyone who can reach Ray's proxy could call: set DUPLEX_API_KEY where Ray is started, "
            "or allow_anyone if that is meant"
        )
    if settings.audiosocket_port is not None:
        raise SetupError("AudioSocket cannot pass through Ray's proxy: run duplex serve for it")
    require("ray", "Ray Serve", "ray")
    from duplex.ray.deployment import bind

    return bind(settings, args.get("deployment", {}))
