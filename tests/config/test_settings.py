from pathlib import Path

import pytest

from lexmill import InputError
from lexmill.config import Settings, load_settings, parse_override
from lexmill.config.reference import render_reference_files

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.negatives", 0, r"train\.negatives = 0: should be greater than or equal to 1"),
        ("train.epochs", 0, r"train\.epochs = 0"),
        ("train.dim", True, r"train\.dim = True"),
        ("train.dim", 2.5, r"train\.dim = 2\.5"),
        ("train.learning_rate", float("nan"), "finite"),
        ("run.threads", -1, r"run\.threads = -1"),
        ("tokenizer.kind", "bpe", "'words'"),
        ("corpus.encoding", "base64", "not a text encoding"),
        ("train.min_n", 7, r"train\.min_n = 7 is above train\.max_n = 6"),
        ("train.jamo", True, r"needs train\.subwords"),
        ("train.dims", 5, r"did you mean train\.dim\?"),
        ("min_count", 5, r"did you mean .* or vocab\.min_count\?"),
    ],
)
def test_a_bad_setting_gives_the_key_the_value_and_the_remedy(key, value, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, {key: value})


def test_overrides_take_precedence_and_errors_name_the_file(tmp_path):
    path = tmp_path / "c.toml"
    path.write_text("\ufeff[train]\r\ndim = 0\r\nwindow = 3")
    settings = load_settings(path, {"train.dim": 7})
    assert (settings.train.dim, settings.train.window) == (7, 3)
    with pytest.raises(InputError, match=r"c\.toml: train\.dim = 0"):
        load_settings(path)
    path.write_text("[train]\ndim 5")
    with pytest.raises(InputError, match=r"c\.toml: .*line 2"):
        load_settings(path)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("train.learning_rate=1e-3", 0.001),
        ("train.subwords=false", False),
        ("train.init_from=unset", None),
        ('train.init_from="unset"', "unset"),
        ('eval.analogies=["a,b", "c"]', ["a,b", "c"]),
        ("eval.analogies=[2027.10, 007]", ["2027.10", "007"]),
        ("eval.analogies=[2027.10, 1_0]", ["2027.10", "1_0"]),
        ("eval.analogies=[]", []),
        ("phrases.stop_words=[true, nan]", ["true", "nan"]),
        *(
            (f"{key}={text}", text)
            for key in ("train.init_from", "corpus.id_field", "eval.similarity")
            for text in ("2027.10", "1e3", "0x10", "1_0", "true", "2027-01-02", "1 #2", "a=b")
        ),
        ("train.init_from=[2027]", "[2027]"),
    ],
)
def test_an_override_is_parsed_by_the_type_of_its_setting(text, value):
    assert parse_override(text) == (text.partition("=")[0], value)


def test_an_unquoted_float_is_rejected_as_a_path(tmp_path):
    (tmp_path / "c.toml").write_text("train.init_from = 2027.10")
    with pytest.raises(InputError, match="put it in quotes"):
        load_settings(tmp_path / "c.toml")


def test_later_config_files_override_earlier_ones_key_by_key(tmp_path):
    (tmp_path / "c.toml").write_text("train.epochs = 3")
    settings = load_settings(["nightly", tmp_path / "c.toml"])
    assert (settings.train.epochs, settings.train.steady_start) == (3, True)
    assert load_settings([tmp_path / "c.toml", "nightly"]).train.epochs == 10


@pytest.mark.parametrize(("config", "overrides"), [({"train.dim": 5}, None), (None, ["dim=5"])])
def test_arguments_of_the_wrong_type_raise_input_error(config, overrides):
    with pytest.raises(InputError, match="has type"):
        load_settings(config, overrides)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.name)
def test_each_preset_loads_and_only_the_default_presets_equal_the_defaults(path):
    assert (load_settings(path) == Settings()) == (path.stem in ("default", "taxonomy"))


def test_the_reference_is_what_make_settings_writes():
    for path, text in render_reference_files().items():
        assert (ROOT / path).read_text() == text
    assert load_settings(ROOT / "configs" / "default.toml") == load_settings()


def test_a_preset_is_found_by_name_unless_a_file_has_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_settings("nightly") == load_settings(ROOT / "configs" / "nightly.toml")
    (tmp_path / "nightly").write_text("train.dim = 7")
    assert load_settings("nightly").train.dim == 7
    with pytest.raises(InputError, match=r"or one of .*nightly"):
        load_settings("weekly")


@pytest.mark.parametrize(
    ("quota", "threads"), [("max 100000", 64), ("250000 100000", 3), ("9900000 100000", 64)]
)
def test_unset_threads_follow_the_cgroup_cpu_quota(monkeypatch, tmp_path, quota, threads):
    (tmp_path / "cpu.max").write_text(quota + "\n")
    monkeypatch.setattr("lexmill.config.sections.run._CPU_QUOTA_PATH", tmp_path / "cpu.max")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert load_settings().run.thread_count == threads
