"""The server's own pages, in a browser."""

import pytest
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
