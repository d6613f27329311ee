"""Lease, run, settle."""
