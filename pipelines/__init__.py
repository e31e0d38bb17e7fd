"""Distributed corpus jobs on Apache Beam.

Imports point down:
`prepare` > `clean` | `tokenization` > `map_documents` > `document_batches` >
`readers` | `execution`.
"""
