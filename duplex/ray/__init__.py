"""Gateway replicas on Ray Serve."""

from collections.abc import Mapping
from typing import Any

from duplex.ray.settings import Settings
from duplex.runtime.extras import require

__all__ = ["build"]


def build(args: Mapping[str, Any]) -> Any:
    """The Serve application, for `serve run`, a Serve config's `import_path`, or `serve.run`."""
    settings = Settings.parse(args)
    require("ray", "Ray Serve", "ray")
    from duplex.ray.deployment import bind

    return bind(settings)
