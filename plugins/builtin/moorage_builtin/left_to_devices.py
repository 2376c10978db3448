"""The one thing that DynamicResources tells NodeResourcesFit."""

LEFT_TO_DEVICES = "extended resources left to devices"
"""A `CycleState` key. Its resources are met from a DeviceClass on nodes that advertise none."""
