"""The life cycle that engines, recognizers and synthesizers share."""

from typing import Self


class Resource:
    """Start it once, with `async with`, and share it between calls."""

    @property
    def trouble(self) -> str | None:
        """Why this cannot serve right now, though it has started. Anyone may read it, at /health."""
        return None

    @property
    def uses_cpu(self) -> bool:
        """Whether, once started, its model runs on this machine's cores, which hold few calls."""
        return False

    async def start(self) -> None:
        """Loads or reaches the model. Raises SetupError."""

    async def aclose(self) -> None:
        """Frees what `start` took, even if `start` failed."""

    async def __aenter__(self) -> Self:
        try:
            await self.start()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
