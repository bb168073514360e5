"""Billing, usage and accounting storage."""
