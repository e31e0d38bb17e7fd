"""The public function `clean`."""

import logging

from lexmill.config import ConfigPaths, Overrides, load_settings
from lexmill.io.path import PathLike, translate_os_errors
from lexmill.storage.file_discovery import verify_sources_unchanged
from lexmill.storage.parquet_dataset import open_dataset
from lexmill.workflow.corpus_input import Corpus, PatternCorpus, resolve_corpus

log = logging.getLogger(__name__)

_DEFAULT_PRESET = "web"


@translate_os_errors("clean the corpus")
def clean(
    corpus: Corpus, out: PathLike, config: ConfigPaths = None, settings: Overrides = None
) -> dict[str, int]:
    """Write the `id` and `text` of the documents that cleaning keeps to `out`, as Parquet files.

    Returns what each rule removed. If the settings turn no rule on, the preset `web` applies.
    """
    from lexmill.pipelines.clean.pipeline import clean_corpus

    resolved = load_settings(config, settings)
    if not resolved.clean.is_enabled:
        log.info("no cleaning rule is turned on; using the preset %s", _DEFAULT_PRESET)
        resolved = load_settings(
            config, settings, load_settings(_DEFAULT_PRESET).dump_sections("clean")
        )
    source = resolve_corpus(corpus)
    if isinstance(source, PatternCorpus):
        source = source.select_files(resolved)
    with (
        open_dataset(out) as dataset,
        source.open_sources(dataset.cache_directory, resolved) as inputs,
    ):
        dataset.validate_sources(inputs.sources)
        cleaned = clean_corpus(inputs.sources, inputs.settings, dataset.cache_directory)
        verify_sources_unchanged(inputs.sources)
        summary = {"counts": cleaned.counts, "bad_records": cleaned.bad_records}
        dataset.publish_parts(cleaned.paths, summary)
    return cleaned.counts
