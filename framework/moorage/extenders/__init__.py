"""Scheduler extenders: HTTP services that speak kube-scheduler's wire protocol."""

from moorage.extenders.chain import HttpExtenders

__all__ = ["HttpExtenders"]
