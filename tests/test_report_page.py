"""The page of `opscope report`, as a user meets it in Chromium."""

import json

import pytest

from support import browser as browsers
from support import processes
from support import report_traces as traces
from support.report_traces import Page, memory, span


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module")
def make_page(prefix, folder):
    def make(name, events):
        trace, page = traces.write(folder / f"{name}.json", events), folder / f"{name}.html"
        processes.run([prefix / "bin" / "opscope", "report", trace, "-o", page], cwd=folder)
        trace.unlink()
        return page

    return make


@pytest.fixture(scope="module")
def training(make_page):
    return make_page("training", traces.training())


@pytest.fixture(scope="module")
def chromium(folder):
    with browsers.start(folder) as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.log() == []  # no errors, no dialogs and no requests


def first(selector):
    return f"document.querySelector({json.dumps(selector)})"


def button(section, text):
    buttons = f"[...document.querySelectorAll('#{section} button')]"
    return f"{buttons}.find(button => button.textContent === {json.dumps(text)})"


def test_the_table_sorts_and_searches(browser, training):
    browser.open(training)
    assert browser.texts("#spans tbody .name")[:2] == ["conv", "conv_backward"]
    assert browser.texts("#spans tbody .name")[-1] == "step"
    assert browser.texts("#spans tbody tr:first-child td:not(.meter)")[1:5] == [
        "30.0 ms",
        "40.0 ms",
        "10",
        "4.00 ms",
    ]
    browser.click(button("spans", "Count"))
    assert browser.texts("#spans tbody .name")[0] == "addmm"
    browser.press("Enter")
    assert browser.texts("#spans th[aria-sort=ascending]") == ["Count"]
    assert browser.texts("#spans tbody .name")[-2] == "addmm"

    browser.click(button("spans", "Name"))
    browser.click(first("#spans input"))
    for key in "CONV oper":
        browser.press(key)
    assert browser.texts("#spans tbody .name") == ["conv", "conv_backward"]


def test_the_flame_graph_zooms_by_mouse_and_by_keys(browser, training):
    def width(name):
        return browser.run(f"{button('flame', name)}?.style.width")

    browser.open(training)
    assert (width("net"), width("im2col")) == ("62.5%", "12.5%")
    browser.click(button("flame", "conv"))
    assert (width("conv"), width("im2col"), width("addmm")) == ("100%", "25%", None)
    browser.press("Escape")
    browser.press("ArrowRight")
    assert browser.run("document.activeElement.textContent") == "addmm"
    browser.press("Enter")
    assert width("addmm") == "100%"
    browser.click(button("flame", "Reset zoom"))
    assert width("net") == "62.5%"


def test_the_timeline_zooms_and_names_what_is_under_the_pointer(browser, training):
    canvas = first("#timeline .track canvas")

    def shown():
        return browser.texts("#timeline [role=status]")[0]

    browser.open(training)
    whole = browser.run(f"{canvas}.toDataURL()")
    assert shown() == "160 ms, from 0 ns"
    for kind, across in ("Pressed", 0.25), ("Moved", 0.4), ("Released", 0.5):
        browser.mouse(kind, canvas, across)
    assert shown() == "40.0 ms, from 40.0 ms"
    assert browser.run(f"{canvas}.toDataURL()") != whole
    browser.mouse("Moved", canvas, 0.3)
    assert browser.texts(".tip > *")[0] == "net.conv"
    browser.press("+")
    browser.press("ArrowRight")
    assert shown() == "20.0 ms, from 55.0 ms"
    browser.click(button("timeline", "Reset"))
    assert browser.run(f"{canvas}.toDataURL()") == whole


def test_the_charts_answer_to_keys(browser, training):
    browser.open(training)
    browser.run(f"{first('#steps svg')}.focus()")
    browser.press("End")
    assert browser.texts(".tip > *") == ["Step 9", "10.0 ms", "forward 5.00 ms, backward 3.00 ms"]
    assert "peak 9.00 MB" in browser.texts("#memory svg text")


@pytest.mark.parametrize("screen", [{"width": 360}, {"dark": True}, {"width": 720, "print": True}])
def test_it_fits_any_screen(browser, training, screen):
    browser.open(training, **screen)
    assert browser.run("document.documentElement.scrollWidth <= innerWidth")
    table = first("#spans .scroll")
    if "print" in screen:  # paper does not scroll
        assert browser.run(f"{table}.scrollWidth <= {table}.clientWidth")
    paper = browser.run("getComputedStyle(document.documentElement).backgroundColor")
    assert (int(paper[4:].split(",")[0]) < 128) == ("dark" in screen)


def test_the_policy_forbids_requests_and_other_scripts(chromium, training):
    chromium.open(training)
    chromium.run("""
        document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}));
        fetch('http://127.0.0.1:1/').catch(() => 0)""")
    assert chromium.run("typeof ran") == "undefined"
    refusals = [line for line in chromium.log() if "Content Security Policy" in line]
    assert any("script" in line for line in refusals)
    assert any("127.0.0.1" in line for line in refusals)


def test_names_stay_text(browser, make_page):
    browser.open(make_page("<b>'&\"", traces.hostile()))
    shown = {text or name for name, text in traces.HOSTILE_NAMES.items()}
    browser.click(button("spans", "Show all"))
    for selector in "#spans .name", "#layers .name", "#memory h3 bdi", "#timeline .track bdi":
        assert shown <= set(browser.texts(selector)), selector
    assert shown <= set(browser.texts("#flame bdi"))
    assert shown & set(browser.texts("#findings .name"))
    assert browser.texts("h1") == ["<b>'&\".json"]
    assert browser.run("document.querySelectorAll('img, b, script:not([type])').length") == 1
    assert not set(browser.run("document.body.innerText")) & set("\x1b\u202e\u2028")


def too_much_of_everything():
    """Past every limit, with the longest figures, and names of the bytes that grow the most."""
    long, filler = 10**10 + 0.123, "<" * 250
    events = [span("\u0301" * 500_000, 0, 4 * 10**15, tid=2)]
    events += [span(f"{i}{filler}", i * 2 * long, long + i) for i in range(3000)]
    events += [span(f"n{i}", i * 2 * long, long + i, tid=3) for i in range(40_000)]
    events += [span(f"{i}{filler}", i * 2 * long, long, "layer", tid=4) for i in range(1100)]
    events += [span("deep", i, 10**15 - 2 * i, tid=5) for i in range(3000)]
    events += [e | {"ts": e["ts"] * 10**7} for e in traces.steps([1000] * 20_000, tid=6)]
    for i in range(4200):
        events += [span("idle", i, 1, pid=10 + i % 70, tid=i)]
    for i in range(70):
        events += [{"ph": "M", "name": "process_name", "pid": 10 + i, "args": {"name": filler}}]
    for i in range(250):
        events += [{"ph": "C", "name": f"c{i}", "pid": 1, "ts": 0, "args": {"v": -1.2345678e-300}}]
    for i in range(12_000):
        events += [memory(i * 3 * 10**11, 10**18 + i, f"{i % 10}{filler}")]
    return events


def test_a_huge_trace_gives_a_small_page_that_says_what_it_left_out(browser, make_page):
    path = make_page("huge", too_much_of_everything())
    assert path.stat().st_size < 5_000_000
    page = Page(path)
    assert "of 44,104 names" in page.note("spans")
    assert "of 1,100 layers" in page.note("layers")
    assert "of 250 counters" in page.note("counters")
    assert "the widest 8,000 of" in page.note("flame")
    assert "2,936 spans went to the frame above" in page.note("flame")
    assert "A bar is the mean of several steps" in page.note("steps")
    assert "8 of 10 devices" in page.note("memory")
    assert "64 of 4,206 tracks, the busiest of the first 4,096" in page.note("timeline")
    assert "no room for some of the trace\u2019s names" in page.text
    browser.open(path)
    assert len(browser.texts("#timeline .track")) == 64
    assert browser.run("document.documentElement.scrollWidth <= innerWidth")
