"""The server's own pages, in a browser."""

import html
import json
import re
import shlex
import shutil

import pytest
import searches
import tiny
from playwright.sync_api import expect
from servers import serving

import tercet
from tercet.serving.access import Access

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def url(multitask_run):
    with serving(tercet.load(multitask_run), access=Access("sesame")) as client:
        yield str(client.base_url)


def test_a_wrong_key_is_named_and_the_first_click_after_the_right_one_counts(page, url):
    page.goto(url)
    expect(page.locator("#status")).to_contain_text("Enter")
    page.fill("#first", "good soup")
    page.fill("#key", "wrong")
    page.click("button")
    expect(page.locator("#status")).to_contain_text("refused")
    page.fill("#key", "sesame")
    page.click("button", delay=300)  # a person's click is long enough for the form to move
    expect(page.locator("#scores tr")).to_have_count(3)


def test_a_score_has_its_scale_and_a_late_answer_is_dropped(page, url):
    page.goto(url)
    page.fill("#key", "sesame")
    page.keyboard.press("Tab")
    page.select_option("#task", "similarity")
    page.fill("#first", "good soup")
    page.click("button")
    expect(page.locator("#status")).to_have_text("Type both texts.")
    page.fill("#second", "bad plot")
    page.click("button")
    expect(page.locator("#scores")).to_contain_text("on a scale of 0.")

    held = []
    page.route("**/predict", lambda route: held.append(route))
    page.click("button")
    page.select_option("#task", "sentiment")
    while not held:
        page.wait_for_timeout(10)
    with page.expect_request_finished():
        held[0].continue_()
    page.wait_for_timeout(200)
    assert page.locator("#scores tr").count() == 0


def test_the_api_page_needs_nothing_from_elsewhere(page, url):
    elsewhere = []
    page.route(lambda asked: not asked.startswith(url), lambda route: elsewhere.append(route) or route.abort())
    page.goto(f"{url}/docs")
    text = page.inner_text("body")
    assert all(words in text for words in ("POST /v1/embeddings", "prompt_name", f"curl {url}/rerank -H", "429"))
    assert not elsewhere


def test_the_api_page_fits_a_phone_and_names_nothing_without_the_key(page, url):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{url}/docs")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert not re.search("`|sentiment|paraphrase|similarity", page.inner_text("body"))
    assert "Take TASK from /info" in page.inner_text("body")


@pytest.fixture(scope="module")
def search_run(fit):
    return fit(searches.pairs(40), retrieval=True, epochs=1).run.folder


@pytest.mark.parametrize(
    ("run", "default", "routes"),
    [("classes_run", None, 4), ("multitask_run", None, 5), ("multitask_run", "similarity", 5), ("search_run", None, 5)],
)
def test_every_example_works_on_the_served_model(run, default, routes, request):
    with serving(tercet.load(request.getfixturevalue(run)), task=default) as client:
        commands = re.findall("<pre>(.*?)</pre>", client.get("/docs").text)
        assert len(commands) == routes
        for command in commands:
            _, address, _, body = shlex.split(html.unescape(command))
            answer = client.post(address, content=body)
            assert answer.status_code == 200, (body, answer.text)


def test_a_search_ranks_the_lines_as_the_server_does(page, search_run):
    rows = searches.pairs(4)
    asked = {"query": rows[2]["question"], "texts": [row["answer"] for row in rows]}
    with serving(tercet.load(search_run)) as client:
        ranks = client.post("/rerank", json=asked).json()
        page.goto(str(client.base_url))
        expect(page.locator("button")).to_have_text("Rank")
        page.fill("#first", asked["query"])
        page.fill("#second", "\n\n".join(asked["texts"]))
        page.click("button")
        ranked = [f"{place}. {asked['texts'][rank['index']]}" for place, rank in enumerate(ranks, 1)]
        expect(page.locator("#scores bdi")).to_have_text(ranked)


def test_a_failure_and_a_hang_are_named(page, client):
    page.clock.install()
    page.goto(str(client.base_url))
    expect(page.locator("#first-name")).to_have_text("text", ignore_case=False)
    page.fill("#first", "good soup")
    held = []
    failures = {
        "Cannot reach the server. Check that tercet serve": lambda route: route.abort(),
        "status 502": lambda route: route.fulfill(status=502, body="<h1>Bad gateway</h1>"),
        "Too many": lambda route: route.fulfill(status=429, body=json.dumps({"error": "Too many"})),
        "Waiting for the server": lambda route: held.append(route),
    }
    for said, failure in failures.items():
        page.route("**/predict", failure)
        page.click("button")
        expect(page.locator("#status")).to_contain_text(said)
    page.clock.fast_forward(30_000)
    expect(page.locator("#status")).to_contain_text("did not answer in 30 seconds")
    held[0].abort()


def test_an_abstention_has_no_bar_and_no_chosen_label(page, classes_run, tmp_path):
    run = shutil.copytree(classes_run, tmp_path / "run")
    rows = tiny.reviews(300, seed=5) + [{"text": f"9{number}", "label": "junk"} for number in range(100, 200)]
    tercet.calibrate(run, rows, accuracy=0.9)
    model = tercet.load(run)
    texts = [row["text"] for row in rows]
    by_answer = dict(zip(model.predict(texts), texts, strict=True))
    with serving(model) as client:
        page.goto(str(client.base_url))
        page.fill("#first", by_answer[None])
        page.click("button")
        expect(page.locator("#verdict")).to_contain_text("The model abstains")
        assert sorted(page.locator("#scores bdi").all_text_contents()) == ["mid", "neg", "pos"]
        assert page.locator("progress, .chosen").count() == 0
        page.fill("#first", by_answer["pos"])
        page.click("button")
        expect(page.locator(".chosen progress")).to_have_count(1)
        expect(page.locator("#verdict")).to_be_empty()
