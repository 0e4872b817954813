"""Estimators of where along rays to take samples."""
