"""The stages of a run: prepare, train, evaluate and publish. Each runs only if it is stale.

Beam and Numba are imported only by a stage that has work to do.
"""
