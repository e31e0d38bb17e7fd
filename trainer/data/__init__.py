"""The input pipeline: from prepared shards to training examples.

    stream          sampler             pair_buckets
    TrainingChunk   SampledChunk        PairBuckets
    (word ids)  ->  (rows, windows) ->  (input and target rows, by partition)

`partitioning` assigns each word its table row and its partition. `frequency_order` converts
the ids of a fixed vocabulary to frequency ranks, and back.
"""
