"""Hints for spconv's choice of kernels. Layers keep them, and choose for themselves."""

from enum import Enum


class ConvAlgo(Enum):
    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class AlgoHint(Enum):
    NoHint = 0
    Fowrard = 1  # as spconv spells it
    BackwardInput = 2
    BackwardWeight = 4
