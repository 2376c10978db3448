"""Reservations: room held on nodes for pods that do not exist yet."""

from moorage_reservation.plugin import Reservation

__all__ = ["Reservation"]
