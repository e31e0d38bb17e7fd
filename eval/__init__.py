"""Scoring and auditing a loaded model: analogies, similarity, entailment and bias."""
