"""Reach a model: the protocol, provider profiles, wire formats, guards and the local engine."""
