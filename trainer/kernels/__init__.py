"""The training arithmetic, which Numba compiles for each dimension and loss.

Read `simd` first: a function that takes a `CodeBuilder`, a `Pointer` or a `Value` runs once, at
compile time, and emits vector instructions. `sgd_step` is the core update, and
`negative_sampling` is the loop around it.
"""
