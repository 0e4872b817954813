"""The library's operators on feature matrices, with autograd. All sparse arithmetic passes through here.

A backward pass is one call of the library. Only if its result may itself be differentiated is it built from
operators that autograd records, so derivatives of every order are exact. Under forward mode and the
transforms of `torch.func`, the forward pass is built from those operators too.
"""

# Importing a family registers its export rules.
from . import convolution, dense, interpolation, norm, rows  # noqa: F401
