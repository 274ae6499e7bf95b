"""The report on paper, on a phone and under a mouse."""

from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from made_policies import policy_settings
from made_results import made_entry, made_experiment, published
from running import run

from proxflow.metrics import Task
from proxflow.report import write_report

PENALTIES = ["lasso", "elastic_net"]
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
A4_INSIDE_MARGINS = {"width": 688, "height": 1016}
OVERFLOWING = """selector => [...document.querySelectorAll(selector)].filter((element) => {
    const frame = element.parentElement.closest(".card, .score, body").getBoundingClientRect();
    const right = Math.min(frame.right, document.documentElement.clientWidth);
    const is_cut = element.scrollWidth > element.clientWidth + 1 && element.clientWidth > 0;
    return is_cut || element.getBoundingClientRect().right > right + 1;
}).map((element) => element.outerHTML.slice(0, 200))"""
FIGURES = ".card, .score, .score dd, .number, .paper svg"


@pytest.fixture(scope="module")
def tariff(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tariff")
    grid = {"model.penalty": PENALTIES}
    settings = policy_settings(folder, "claims", "poisson", data={"holdout": 0.2}, grid=grid)
    return run(folder, settings, draw=write_report).folder


@pytest.fixture(scope="module")
def topics(tmp_path_factory):
    """Many classes, with long names, tiny coefficients and huge scores."""
    folder = tmp_path_factory.mktemp("topics")
    task = Task("multinomial", tuple(f"comp.sys.hardware.topic{k:02}" for k in range(24)))
    weights = np.random.default_rng(0).normal(size=(5, 24)) * 1e-7
    names = [f"body:{'unbroken' * 8}{k}" for k in range(5)]
    experiment = made_experiment(task, weights, names, cv={"loss": 987_654_321, "accuracy": 1e-7})
    entries = [made_entry(folder, name, experiment, {"model.penalty": name}) for name in PENALTIES]
    write_report(results := published(folder, entries))
    return results


@pytest.mark.parametrize("results", ["tariff", "topics"])
def test_paper_gets_whole_tiles_tables_and_charts(opened, request, results):
    page = opened(request.getfixturevalue(results))
    assert page.pdf(format="A4").startswith(b"%PDF")
    page.emulate_media(media="print")
    page.set_viewport_size(A4_INSIDE_MARGINS)
    assert page.evaluate(OVERFLOWING, f"{FIGURES}, table") == []
    boxes = page.locator(".scroll")
    assert set(boxes.evaluate_all("all => all.map((b) => b.scrollHeight - b.clientHeight)")) == {0}
    assert page.locator(".paper:visible svg:has(path)").count() == page.locator(".plot").count() > 0
    assert page.locator("th", has_text="model.loss").last.is_visible()


@pytest.mark.parametrize("results", ["tariff", "topics"])
def test_a_phone_shows_whole_numbers_and_scrolls_from_a_chart(opened, request, results):
    page = opened(request.getfixturevalue(results), **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(OVERFLOWING, FIGURES) == []
    page.locator(".plot").first.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    ranges = "Bokeh.index.roots.flatMap(({model}) => model.x_range ? [model.x_range.start] : [])"
    top, before = page.evaluate("scrollY"), page.evaluate(ranges)
    touch = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8, "touchEnd"]):
        points = [{"x": 200 + 4 * step, "y": 470 - 20 * step}] * (kind != "touchEnd")
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("top => scrollY > top + 80", arg=top, timeout=20_000)
    assert page.evaluate(ranges) == before != []


def test_every_link_leads_somewhere(opened, tariff):
    page = opened(tariff)
    for is_top in (True, False):
        links = page.locator("a").evaluate_all("all => all.map((a) => [a.pathname, a.hash])")
        assert {path.rpartition("/")[2] for path, _ in links} > {"coefficients.csv", "effects.csv"}
        for path, anchor in links:
            assert page.locator(anchor).count() if anchor else Path(unquote(path)).is_file()
        if is_top:
            page.locator(".board a").nth(1).click()
            page.wait_for_url("**/experiments/**")
    page.locator(".name a").click()
    page.wait_for_url((tariff / "report.html").as_uri())


def test_the_toolbar_leaves_the_last_point_free(opened, tariff):
    page = opened(tariff)
    plot = page.locator(".plot").first
    plot.hover()
    x, y, frame_top = plot.evaluate(
        """(plot) => {
            const view = Bokeh.index.roots.find(({ el }) => plot.contains(el));
            const layers = view.model.renderers.map(({ data_source }) => data_source.data);
            const data = layers.findLast(({ tip }) => tip);
            const { left, top } = view.el.getBoundingClientRect();
            const { x_scale, y_scale, bbox } = view.frame;
            const [x, y] = [x_scale.compute(data.x.at(-1)), y_scale.compute(data.y.at(-1))];
            return [left + x, top + y, top + bbox.top];
        }"""
    )
    page.mouse.move(x, y)
    page.locator(".bk-tooltip-content", has_text="non-zero").wait_for(timeout=20_000)
    toolbar = plot.locator(".bk-Toolbar").bounding_box()
    assert toolbar["y"] + toolbar["height"] <= frame_top


def test_a_tariff_leads_with_deviance_and_shows_ages_in_order_on_a_named_scale(opened, tariff):
    page = opened(tariff)
    assert page.locator(".score dt").all_inner_texts()[:2] == ["deviance", "r2"]
    header = page.inner_text("header")
    for part in ("The target is claims", "300 test rows", "Tuned validation scores"):
        assert part in header
    headings = set(page.locator("h3").all_inner_texts())
    assert {"Calibration", "Lift", "Actual over expected, by predicted rate"} < headings
    assert "Residuals against predicted" not in headings
    age = page.locator(".effect", has=page.get_by_role("heading", name="age", exact=True))
    starts = [cell.split(",")[0] for cell in age.locator(".name-cell").all_inner_texts()]
    assert starts == ["[-inf", "[21", "[26", "[40", "[100", "(missing)"]
    assert {"factor", "exposure", "actual", "expected"} < {*age.locator("th").all_inner_texts()}
    assert "log scale" in page.inner_text("#coefficients")
