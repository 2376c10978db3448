"""The live process: wiring, leader election and signals."""
