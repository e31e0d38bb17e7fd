"""The `prepare` job: corpus files to a vocabulary, phrases, token shards and TF-IDF shards."""
