"""The report in headless Chromium. Any console error, dialog or request fails a test."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import lexmill
from lexmill.models.box import LOWER, UPPER, BoxModel
from lexmill.models.gaussian import VARIANCES
from lexmill.models.mixture import SENSE_MEANS, SENSE_WEIGHTS, MixtureModel
from tests.support.evaluation import write_test_report
from tests.support.topics import SMALL_SETTINGS, generate_topic_lines

pytestmark = pytest.mark.browser

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-sync",
]
SPECIAL_WORDS = [
    "</script><img onerror=alert(1) src=x>",
    "<!--<script>",
    '"><svg/onload=alert(1)>',
    "{{7*7}}",
    "$$x^2$$",
    "@x{safe}",
    "=1+1",
    "&amp;",
    "__proto__",
    "a\u2028b",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextmanager
def open_page(browser, path, width=1100):
    url, errors = Path(path).as_uri(), []
    with browser.new_page(viewport={"width": width, "height": 900}) as page:
        page.on("console", lambda m: m.type in ("error", "warning") and errors.append(m.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("dialog", lambda dialog: (errors.append("a dialog"), dialog.dismiss()))
        page.on("request", lambda request: request.url != url and errors.append(request.url))
        page.goto(url)
        page.locator("#map canvas").first.wait_for()
        yield page
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert errors == []


def make_model(words, vectors):
    return lexmill.Model(words, np.asarray(vectors, np.float32))


def assert_ranking_listed(page, selector, ranking):
    words, scores = zip(*ranking, strict=True)
    assert tuple(page.locator(f"{selector} .word").all_text_contents()) == words
    shown = page.locator(f"{selector} .score").all_text_contents()
    assert list(map(float, shown)) == pytest.approx(scores, abs=1e-3)


def test_a_search_in_a_korean_run_gives_the_models_neighbours_and_analogies(browser, tmp_path):
    markup = "</script><img/onerror=alert(1)/src=x>"
    text = (
        "\n".join(generate_topic_lines(0, 1000, words_per_topic=5))
        .replace("t", "주제")
        .replace("w", "말")
    )
    (tmp_path / "corpus.txt").write_text(text.replace("주제0말0", markup), encoding="utf-8")
    settings = SMALL_SETTINGS | {"tokenizer.kind": "whitespace", "corpus.format": "text"}
    status = lexmill.run(tmp_path / "corpus.txt", tmp_path / "run", settings=settings)
    model = lexmill.load(tmp_path / "run")
    with open_page(browser, status.report, width=380) as page:
        page.fill("#search", "주제0말1")
        assert_ranking_listed(page, "#neighbours", model.most_similar("주제0말1"))
        page.locator("#neighbours").get_by_text(markup).click()
        assert page.input_value("#search") == markup
        assert_ranking_listed(page, "#neighbours", model.most_similar(markup))
        a, b, c = "주제1말1", "주제2말1", "주제1말2"
        for name, word in zip("ABC", (a, b, c), strict=True):
            page.get_by_label(f"Word {name}").fill(word)
        assert_ranking_listed(page, "#answers", model.most_similar([b, c], a, topn=5))


def test_markup_words_stay_text_in_the_lists_and_on_the_map(browser, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((len(SPECIAL_WORDS), 8))
    model = make_model(SPECIAL_WORDS, vectors)
    with open_page(
        browser, write_test_report(tmp_path / "r.html", model, title=SPECIAL_WORDS[0])
    ) as page:
        assert page.text_content("h1") == SPECIAL_WORDS[0]
        for word in SPECIAL_WORDS:
            page.fill("#search", word)
            assert_ranking_listed(page, "#neighbours", model.most_similar(word))
        page.fill("#search", SPECIAL_WORDS[0])
        tooltip = page.locator(".bk-Tooltip").get_by_text("</script><img onerror")
        # The selected word is at the centre after the map is redrawn.
        assert any(page.locator("#map").hover() or tooltip.is_visible() for _ in range(100))
        page.fill("#search", "<img src=x>")
        assert page.text_content("#search-status").startswith(
            "“<img src=x>” is not among the 10 words"
        )


def test_the_search_normalizes_case_spaces_and_unicode(browser, tmp_path):
    words = ["new_york", "한국", "Bill", "bill", "billion"]
    write_test_report(tmp_path / "r.html", make_model(words, np.eye(5)))
    typed = {
        " New York ": "new_york",
        "\u1112\u1161\u11ab국": "한국",
        "Bill": "Bill",
        "bill": "bill",
    }
    with open_page(browser, tmp_path / "r.html") as page:
        for text, word in typed.items():
            page.fill("#search", text)
            assert page.text_content("#search-status") == word
        page.fill("#search", "bil")
        assert page.locator("#search-status .word").all_text_contents() == [
            "Bill",
            "bill",
            "billion",
        ]
        assert page.locator("#neighbours li").count() == 0


def test_a_mixture_shows_the_models_senses_and_spreads(browser, tmp_path):
    rng, size = np.random.default_rng(0), len(SPECIAL_WORDS)
    tables = {
        SENSE_MEANS: rng.standard_normal((size, 2 * 8), np.float32),
        SENSE_WEIGHTS: np.float32([[0.7, 0.3]] * (size - 1) + [[1, 0]]),
        VARIANCES: rng.random((size, 1), np.float32),
    }
    means, counts = tables[SENSE_MEANS][:, :8], np.arange(size, 0, -1)
    model = MixtureModel(SPECIAL_WORDS, means, counts=counts, tables=tables)
    with open_page(browser, write_test_report(tmp_path / "r.html", model)) as page:
        page.fill("#search", SPECIAL_WORDS[0])
        assert page.locator("#selected-senses .share").all_text_contents() == ["70%", "30%"]
        neighbours = [word for sense in model.sense_neighbours(0, 7) for word, _ in sense]
        assert page.locator("#selected-senses .word").all_text_contents() == [
            SPECIAL_WORDS[0],
            *neighbours,
        ]
        page.fill("#search", SPECIAL_WORDS[-1])
        assert page.locator("#selected-senses .share").all_text_contents() == ["100%"]
        widest = sorted(SPECIAL_WORDS, key=model.uncertainty, reverse=True)
        assert page.locator("#widest .word").all_text_contents() == widest


def test_boxes_show_the_models_probabilities(browser, tmp_path):
    lower, upper = np.random.default_rng(0).random((2, 6, 3), np.float32) * 4
    tables = {LOWER: lower - 4, UPPER: upper}
    model = BoxModel(
        SPECIAL_WORDS[:6], (lower - 4 + upper) / 2, counts=np.ones(6, int), tables=tables
    )
    with open_page(browser, write_test_report(tmp_path / "r.html", model), width=380) as page:
        words = page.locator("#probabilities .head .word").all_text_contents()
        assert words == [SPECIAL_WORDS[row] for row in np.argsort(-model.log_volumes)]
        shown = [
            int(text) for text in page.locator("#probabilities td").all_text_contents() if text
        ]
        expected = [100 * model.probability(b, given=a) for a in words for b in words if a != b]
        assert shown == pytest.approx(expected, abs=0.55)


@pytest.mark.parametrize("vectors", [[[1]], [[0], [2]]])
def test_the_smallest_models_open(browser, tmp_path, vectors):
    words = ["a", "b"][: len(vectors)]
    path = write_test_report(tmp_path / "r.html", make_model(words, vectors), losses=[None, 1.5])
    with open_page(browser, path) as page:
        page.fill("#search", "a")
        assert page.locator("#neighbours .word").all_text_contents() == words[1:]


def test_the_policy_blocks_injected_scripts_and_styles(browser, topic_run_directory, tmp_path):
    text = Path(lexmill.status(topic_run_directory).report).read_text(encoding="utf-8")
    added = "<script>document.title = 'ran'</script><link rel='stylesheet' href='other.css'>"
    (tmp_path / "other.css").write_text("h1 { display: none }")
    (tmp_path / "r.html").write_text(text.replace("<header>", added + "<header>"), "utf-8")
    with browser.new_page() as page:
        page.goto((tmp_path / "r.html").as_uri())
        assert page.title() != "ran"
        assert page.is_visible("h1")
