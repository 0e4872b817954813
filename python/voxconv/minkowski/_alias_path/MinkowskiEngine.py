"""Replaces itself with voxconv.minkowski. Found only where this folder is on sys.path."""

from voxconv.minkowski import install_as_minkowski_engine

install_as_minkowski_engine()
