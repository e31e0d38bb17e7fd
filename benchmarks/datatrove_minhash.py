"""python datatrove_minhash.py INPUT WORK: datatrove's MinHash deduplication, at its defaults.

Run it with an interpreter that has datatrove, spacy and orjson. The result is in WORK/output.
"""

import sys

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import JsonlWriter

_WORKER_COUNT = 2


def deduplicate_corpus(input_directory: str, work_directory: str) -> None:
    """Run the four stages: signatures, buckets, clusters and the filter."""
    signatures, buckets, clusters, output = (
        f"{work_directory}/{name}" for name in ("signatures", "buckets", "clusters", "output")
    )
    writer = JsonlWriter(output, compression=None)
    stages = [
        ([JsonlReader(input_directory), minhash.MinhashDedupSignature(signatures)], _WORKER_COUNT),
        ([minhash.MinhashDedupBuckets(signatures, buckets)], minhash.MinhashConfig().num_buckets),
        ([minhash.MinhashDedupCluster(buckets, clusters)], 1),
        (
            [JsonlReader(input_directory), minhash.MinhashDedupFilter(clusters), writer],
            _WORKER_COUNT,
        ),
    ]
    for index, (steps, task_count) in enumerate(stages):
        log_directory = f"{work_directory}/logs/{index}"
        worker_count = min(task_count, _WORKER_COUNT)
        LocalPipelineExecutor(steps, task_count, worker_count, log_directory).run()


if __name__ == "__main__":
    deduplicate_corpus(*sys.argv[1:])
