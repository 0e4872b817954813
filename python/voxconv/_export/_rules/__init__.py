"""How a model file expresses PyTorch's functions, and the operators that move rows between sets."""

# Importing a family registers its rules.
from . import channels, elementwise, moves  # noqa: F401
