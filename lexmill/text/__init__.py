"""Text rules that the pipeline, queries and evaluation share."""
