import inspect

from torch import nn


class SettingsModule(nn.Module):
    """A module that keeps each argument of its constructor in an attribute of that name."""

    def extra_repr(self) -> str:
        names = inspect.signature(type(self)).parameters
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names if hasattr(self, name))
