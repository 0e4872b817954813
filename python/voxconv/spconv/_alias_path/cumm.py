"""Replaces itself with a part of voxconv.spconv. Found only where this folder is on sys.path."""

from voxconv.spconv import install_as_spconv

install_as_spconv()
