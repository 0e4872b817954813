"""Replaces itself with voxconv's TorchSparse 2.1. Found only where this folder is on sys.path."""

from voxconv.torchsparse import install_as_torchsparse

install_as_torchsparse("2.1")
