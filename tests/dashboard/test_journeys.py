"""What people do in the dashboard, in a real browser."""

import csv
import json
import os
import queue
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from spanjury_collector.server import load_config, receiving
from spanjury_dashboard.launch import open_in_browser
from spanjury_evaluator.datasets.files import load_cases
from spanjury_evaluator.domain.case import Case
from spanjury_evaluator.services.drafts import Draft, Drafts, Origin, Review
from spanjury_evaluator.services.reviews import Reviews
from tests.dashboard import shop
from tests.dashboard.shop import LITERAL, ORDER


@pytest.fixture
def visit(tab, site):
    def go(path, **query):
        tab.goto(f"{site.url}{path}?{urlencode(query | {'token': site.token})}")
        tab.wait_for_selector("[data-test-script-state=notRunning] .bar")

    return go


def link(tab, name):
    return tab.get_by_role("link", name=name, exact=True).first


def button(tab, name):
    return tab.get_by_role("button", name=name).first


def choose(tab, label, option):
    box = tab.get_by_role("combobox", name=label)
    box.hover()  # scrolling to it would close its list
    box.click()
    tab.get_by_role("option", name=option).click()


def download(tab, name):
    with tab.expect_download() as started:
        button(tab, name).click()
    return started.value.path()


def test_from_the_pass_rate_to_the_guilty_span(tab, visit, site):
    visit("/")
    expect(tab.locator("#pass-rate")).to_have_text("95%")
    expect(link(tab, "previous run 100%")).to_be_visible()
    tab.evaluate("window.sameDocument = true")
    tab.locator(".stage.c-tool").click()
    expect(tab.locator(".cases tr.link")).to_have_count(1)
    tab.get_by_text("My order?").click()

    expect(tab.locator(".step.guilty .name")).to_contain_text("get_order")
    expect(tab.locator(".step.guilty")).to_be_in_viewport()
    expect(tab.locator(".labels mark")).to_have_text([f"order={ORDER}", f"order={ORDER - 1}"])
    assert tab.evaluate("window.sameDocument")

    tab.go_back()
    expect(tab.locator(".chip[aria-current]")).to_have_text("Tool 1")
    tab.go_forward()
    tab.reload()
    expect(tab.locator("h1")).to_have_text("order Failed")


def test_cases_are_filtered_and_paged_through_the_address(tab, visit, site):
    visit("/cases", run=site.faulty.id)
    rows = tab.locator(".cases tr.link")
    expect(rows).to_have_count(25)
    link(tab, "Next").click()
    expect(tab.locator(".pager")).to_contain_text("26–40 of 40")
    link(tab, "Failed 2").click()
    expect(rows).to_have_count(2)
    choose(tab, "Scene", "Orders")
    expect(rows).to_have_count(1)
    assert "scene=Orders" in tab.url
    tab.go_back()
    expect(rows).to_have_count(2)
    link(tab, "All 40").click()
    expect(rows).to_have_count(25)
    search = tab.get_by_placeholder("Search questions")
    search.fill("PRICE 37")
    search.press("Enter")
    expect(rows).to_have_count(1)
    tab.reload()
    expect(rows).to_contain_text(["price-37"])


def test_recorded_text_is_literal_and_nothing_is_fetched(tab, visit, site):
    run = site.faulty.id
    [result] = site.archive.page(run, case_id=LITERAL).items
    requests = []
    tab.on("request", note := lambda request: requests.append(urlsplit(request.url)))
    pages = [
        ("/run", {"id": run}, ".scene"),
        ("/runs", {}, "tr.link"),
        ("/cases", {"run": run, "scene": LITERAL, "q": LITERAL}, ".cases"),
        ("/case", {"run": run, "id": LITERAL}, ".step .name"),
        ("/session", {"id": result.session_id}, ".said"),
        ("/review", {"tab": "plans", "run": run}, ".plans"),
        ("/run", {"id": LITERAL[:-3]}, ".empty"),
        ("/compare", {"base": site.healthy.id, "new": run}, ".flips"),
    ]
    for path, query, where in pages:
        visit(path, **query)
        expect(tab.locator(where).filter(has_text=LITERAL[:-3]).first).to_be_visible()
        assert tab.locator(".stMain img, .stMain .katex, .stMain strong").count() == 0
    choose(tab, "Add more variants", LITERAL)
    expect(tab.locator(".stMultiSelect")).to_contain_text(LITERAL)
    tab.locator(".plot a.dot").last.hover()
    expect(tab.locator("#tip")).to_contain_text(LITERAL)
    tab.remove_listener("request", note)
    assert not [request for request in requests if request.path.endswith(("p.png", "q.png"))]
    hosts = {request.netloc for request in requests if request.scheme not in ("blob", "data")}
    assert hosts == {urlsplit(site.url).netloc}


def test_chinese_stays_chosen_and_is_one_visitors_own(tab, visit, site):
    visit("/run", id=site.faulty.id)
    link(tab, "中文").click()
    expect(tab.locator(".stage.c-tool")).to_contain_text("工具")
    tab.locator(".stage.c-tool").click()
    expect(tab.locator(".cases .badge")).to_have_text("失败")
    expect(tab.locator(".cases")).to_contain_text(f"order={ORDER - 1}，预期为 {ORDER}。")
    link(tab, "English").click()
    expect(tab.locator(".cases .badge")).to_have_text("Failed")


def test_the_menu_switches_to_dark_and_offers_no_deployment(tab, visit):
    visit("/runs")
    tab.locator(".stMainMenu button").click()
    tab.get_by_role("menuitemradio", name="Dark").click()
    expect(tab.locator(".card").first).to_have_css("background-color", "rgb(24, 28, 37)")
    assert tab.get_by_text("Deploy").count() == 0


def test_compare_shows_the_flipped_cases_side_by_side(tab, visit, site):
    visit("/run", id=site.faulty.id)
    link(tab, "Compare with previous").click()
    expect(tab.locator(".headline b")).to_have_text("100% → 95%")
    link(tab, "Generation 1").click()
    expect(tab.locator(".flips td")).to_have_count(3)
    expect(tab.locator(".flips td")).to_contain_text([LITERAL, f"Passed {LITERAL}", "Failed =1+1"])


def test_ratings_and_opinions_are_kept(tab, visit, site):
    run, reviews = site.faulty.id, Reviews(site.store)
    visit("/case", run=run, id="order")
    pressed = tab.locator("[aria-pressed=true]")
    button(tab, "4").click()
    expect(pressed).to_have_text(["4"])
    button(tab, "Disagree").click()
    expect(pressed).to_have_text(["4", "Disagree"])
    [review] = reviews.all(run)
    assert (review.case_id, review.should_pass) == ("order", True)
    button(tab, "Disagree").click()
    expect(pressed).to_have_text(["4"])
    assert reviews.all(run) == []
    tab.locator(".crumbs a").nth(1).click()
    expect(link(tab, "4 / 5 from 1 rated")).to_be_visible()


def test_drafts_are_edited_approved_and_rejected(tab, visit, site):
    drafts = Drafts(site.store)
    drafts.add(Draft(case=Case(user_input=text), origin=Origin.MODEL) for text in ("A?", LITERAL))
    visit("/review")
    editor = tab.get_by_label("The case, as YAML")
    editor.fill("userInput: Is it red?\nexpectedContans: [red]")
    button(tab, "Approve").click()
    expect(tab.locator(".notice")).to_contain_text("expectedContans")
    editor.fill("userInput: Is it red?\nexpectedContains: [red]")
    button(tab, "Approve").click()
    expect(tab.locator(".notice")).to_have_text(["Added to datasets/reviewed.yaml."])
    [case] = load_cases([site.folder / "datasets/reviewed.yaml"])
    assert (case.user_input, case.expected_contains) == ("Is it red?", ("red",))
    expect(tab.locator("tr.chosen")).to_contain_text(LITERAL)
    button(tab, "Reject").click()
    expect(tab.locator(".empty")).to_contain_text("No drafts are waiting")
    assert [draft.case.user_input for draft in drafts.all(Review.REJECTED)] == [LITERAL]


def test_sql_runs_refuses_and_downloads_formulas_as_text(tab, visit, site):
    visit("/sql")
    editor = tab.get_by_label("Read-only ClickHouse SQL")
    editor.fill("DROP TABLE otel_traces")
    button(tab, "Run the query").click()
    expect(tab.locator(".notice")).to_contain_text("SELECT")
    editor.fill(f"SELECT '=1+1 <b>' AS text, {ORDER} + number AS n FROM numbers(2)")
    button(tab, "Run the query").click()
    expect(tab.locator(".rows td")).to_have_text(
        ["=1+1 <b>", f"{ORDER}", "=1+1 <b>", f"{ORDER + 1}"]
    )
    expect(tab.locator(".plot .column")).to_have_count(2)
    lines = download(tab, "Download CSV").read_text("utf-8-sig").splitlines()
    assert list(csv.reader(lines))[1] == ["'=1+1 <b>", str(ORDER)]
    link(tab, "The latest sessions").click()
    expect(tab.locator(".rows th").nth(1)).to_have_text("SessionId")


def test_a_run_is_exported_and_imported(tab, visit, site):
    visit("/run", id=site.healthy.id)
    assert "40 of 40" in download(tab, "Report").read_text()
    exported = json.loads(download(tab, "Export JSON").read_text())
    copy = json.dumps(exported | {"id": "copy", "name": "A copy", "agent": "elsewhere"})
    link(tab, "Runs").click()
    button(tab, "Import").click()
    file = {"name": "run.json", "mimeType": "application/json", "buffer": copy.encode()}
    tab.locator("input[type=file]").set_input_files(file)
    button(tab, "Import this run").click()
    expect(tab.locator("h1")).to_have_text("A copy")
    assert len(site.archive.results("copy")) == 40


def test_a_run_is_started_outlives_its_page_and_is_cancelled(tab, visit, site):
    visit("/start", scope="MULTI_TURN")
    expect(tab.locator(".notice")).to_contain_text("none of the 40 cases is in scope")
    choose(tab, "Scope", "Basic function")
    expect(tab.get_by_role("heading", name="40 cases")).to_be_visible()
    choose(tab, "Variant", "slow")
    tab.wait_for_url("**variant=slow**")
    button(tab, "Start the run").dblclick()
    expect(tab.locator("progress")).to_be_visible()
    address = tab.url
    tab.goto("about:blank")
    tab.goto(address)
    # Progress arrives between the press and the release, and must not swallow the click.
    button(tab, "Cancel the run").hover()
    tab.mouse.down()
    pressed = site.archive.find("latest")
    while site.archive.find(pressed.id).finished == pressed.finished:
        tab.wait_for_timeout(200)
    tab.wait_for_timeout(1500)
    tab.mouse.up()
    expect(tab.locator("h1")).to_have_text("shop · slow Cancelled")
    run = site.archive.find("latest")
    assert (run.status, run.scope, run.planned) == ("cancelled", "BASIC_FUNCTION", 40)
    assert site.archive.runs(scope="BASIC_FUNCTION").total == 1


def test_an_empty_home_says_what_to_do_behind_the_token(tab, serve, tmp_path):
    with serve(tmp_path, SPANJURY_TOKEN="sesame") as url:
        tab.goto(f"{url}/runs?lang=en")
        tab.get_by_label("Access token").fill("sesame")
        button(tab, "Sign in").click()
        expect(tab.locator(".empty")).to_contain_text("spanjury demo")
        for page, advice in {
            "New run": "spanjury.yaml",
            "Compare": "spanjury demo",
            "Production": "spanjury serve",
            "Review": "Browse sessions",
            "Sessions": "spanjury serve",
            "Latest run": "spanjury demo",
        }.items():
            link(tab, page).click()
            expect(tab.locator(".empty")).to_contain_text(advice)


def test_a_shared_address_holds_no_token_and_survives_signing_in(browser, tab, visit, site):
    visit("/cases", run="latest", scene="Orders")
    assert "scene=Orders" in tab.url
    assert "token" not in tab.url
    with browser.new_context(locale="en-GB") as context:
        stranger = context.new_page()
        assert stranger.goto(tab.url).status == 401
        stranger.get_by_label("Access token").fill(site.token)
        button(stranger, "Sign in").click()
        expect(stranger.locator("tr.link")).to_have_count(1)
        assert stranger.url == tab.url


def test_the_browser_is_sent_to_the_link_by_a_private_page(tab, site, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setenv("SPANJURY_HOME", str(site.folder / "home"))
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setattr("webbrowser.open", opened.put)
    open_in_browser(f"{site.url}/?token={site.token}")
    argument = opened.get(timeout=60)
    assert site.token not in argument
    assert Path(urlsplit(argument).path).stat().st_mode & 0o077 == 0
    tab.context.clear_cookies()
    tab.goto(argument)
    expect(tab.locator("#pass-rate")).to_be_visible()


def test_a_store_that_is_down_gives_no_traceback(tab, serve, tmp_path, free_port):
    with serve(tmp_path, SPANJURY_CLICKHOUSE_URL=f"http://127.0.0.1:{free_port()}") as url:
        tab.goto(url)
        expect(tab.locator(".empty")).to_contain_text("The store cannot be reached")
        assert "Traceback" not in tab.content()


def test_a_failed_production_session_is_found_and_made_a_case(tab, visit, site):
    with receiving(site.store, load_config(None, grpc_port=0, http_port=0)) as listening:
        endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": listening.http}
        subprocess.run([sys.executable, shop.__file__], env=os.environ | endpoint, check=True)
    site.spanjury("sample", "--once", "--rate", "1", "--quiet-seconds", "0")
    visit("/production", period="1h")
    expect(tab.locator(".tile b").nth(0)).to_have_text("4")
    expect(tab.locator(".tile b").nth(1)).to_have_text("75%")
    tab.locator(".stage.c-tool").click()
    expect(tab.locator(".sessions tr.link")).to_have_count(1)
    link(tab, LITERAL[:37] + "...").click()
    expect(tab.locator("h1")).to_have_text(LITERAL)
    expect(tab.locator(".step.guilty")).to_contain_text("the warehouse is closed")
    button(tab, "Make this a case").click()
    tab.get_by_label("The answer should contain").fill("cancelled")
    button(tab, "Draft it").click()
    expect(tab.get_by_label("The case, as YAML")).to_have_value(re.compile("Cancel my order"))
    [draft] = Drafts(site.store).all()
    assert (draft.session_id, draft.case.expected_contains) == (LITERAL, ("cancelled",))
    Drafts(site.store).reject([draft.id])
