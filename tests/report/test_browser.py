import json
import shutil

import pytest

HEADINGS = {
    "single": ["ROC curve", "Confusion matrix", "Rows after resampling", "seed 0", "numpy"],
    "sweep": ["gmean against minsup"],
    "many": ["Which sampler?", "Critical difference on gmean", "Friedman"],
    "resample": ["survived, removed"],
    "failed": ["Part of this run failed", "does not hold"],
    "boost": ["Scorecard of", "by total points"],
    "graph": ["Co-training by round", "join equal labels"],
}


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    program, driver = shutil.which("chromium") or shutil.which("google-chrome"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=900,900"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.get("about:blank")
        yield opened


def test_it_opens_with_no_error_no_request_and_nothing_cut_off(browser, kimbal, run, kind, names, tmp_path):
    page = tmp_path / "sent.html"
    assert kimbal("report", run(kind), "--out", page).status == 0
    browser.get_log("performance")
    browser.get(page.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
    assert [url for url in asked if not url.startswith(("data:", "chrome"))] == [page.as_uri()]
    assert browser.get_log("browser") == []
    text = browser.execute_script("return document.body.innerText")
    assert [words for words in HEADINGS.get(kind, names) if words not in text] == []
    assert "\x1b" not in text
    assert (
        browser.execute_script("return document.querySelectorAll('script, img, td b, a[href^=h]').length")
        == 0
    )
    overflowing = (
        "return [...document.querySelectorAll('html, .scroll')].filter(e => e.scrollWidth > e.clientWidth)"
    )
    assert browser.execute_script(overflowing) == []
