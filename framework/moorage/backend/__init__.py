"""What the engine needs from outside itself: a clock, a cluster and extenders."""
