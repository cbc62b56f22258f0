"""The network's arithmetic, compiled and in torch."""
