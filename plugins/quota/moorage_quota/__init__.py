"""Quota and backfill for moorage."""

from moorage_quota.backfill import Backfill
from moorage_quota.capacity import CapacityScheduling

__all__ = ["Backfill", "CapacityScheduling"]
