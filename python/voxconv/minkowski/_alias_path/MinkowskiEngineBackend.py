"""Importing MinkowskiEngine replaces this module too."""

import importlib

importlib.import_module("MinkowskiEngine")
