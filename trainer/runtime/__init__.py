"""Threads, memory and signals of a training process."""
