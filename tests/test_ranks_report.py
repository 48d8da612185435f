"""The report's findings on a job of several ranks, and its heat map."""

import random

import pytest

from support import browser as browsers
from support.rank_simulation import Job, training_job
from support.report_traces import Page


@pytest.fixture
def report(cli, tmp_path):
    def make(job):
        job.write(tmp_path / "job")
        cli("report", "job", "-o", "job.html")
        return tmp_path / "job.html"

    return make


def late_from(first_step, size=4, steps=30):
    def extra(rank, step, name):
        return 5000 * (rank == 2 and name == "mlp" and step >= first_step)

    return training_job(random.Random(0), size, steps, noise=0, extra=extra)


def test_the_heat_map_shows_when_a_rank_became_late(report):
    page = Page(report(late_from(10)))
    assert page.findings["Ranks"].startswith("Rank 2 is a straggler.")
    assert "spent 140 ms in mlp, where a typical rank spent 40.0 ms" in page.findings["Ranks"]
    late = [0] * 10 + [5_000_000] * 20
    rows = [[rank, rank, rank == 2, late if rank == 2 else [0] * 30] for rank in range(4)]
    assert page.data("ranks")["rows"] == rows


def test_a_large_job_is_drawn_coarsely(report):
    data = Page(report(late_from(0, size=66, steps=125))).data("ranks")
    assert (len(data["rows"]), data["columnWidth"]) == (33, 2)
    assert data["rows"][1] == [2, 3, 1, [5_000_000] * 63]


def test_a_hang_is_a_finding_and_a_job_needs_no_steps(report):
    job = Job(2)
    for _ in range(20):
        job.work("mm", 1000)
        job.collective("barrier")
    job.stop(1, inside="<b>read")
    job.hang("barrier", 5000)
    page = Page(report(job))
    assert page.findings["Stuck"].startswith("Rank 1 never entered barrier #20")
    assert "<b>" not in page.sections["findings"]
    assert page.findings["Ranks"].startswith("No straggler.")
    assert not page.data("ranks")["hasSteps"]


def test_without_steps_a_rank_that_is_always_late_has_no_gaps(report):
    job = Job(4)
    job.collective("barrier")
    for _ in range(20):
        job.work("mm", lambda rank: 10_000 if rank == 2 else 500)
        for _ in range(4):
            job.collective("all_reduce")
    data = Page(report(job)).data("ranks")
    cells = data["rows"][2][3]
    assert sum(cells) == 20 * 9_500_000
    assert data["period"] * 0.8 < min(cells) <= max(cells) <= data["period"]


def test_a_cell_says_its_rank_step_and_lateness(report, tmp_path):
    with browsers.start(tmp_path) as browser:
        browser.open(report(late_from(10)))
        assert browser.texts("#ranks text.straggler") == ["Rank 2"]
        browser.mouse("Moved", "document.querySelector('#ranks .cell')")
        assert browser.texts(".tip > *") == ["Rank 2, step 10", "5.00 ms late"]
        browser.run("document.querySelector('#ranks svg').focus()")
        browser.press("ArrowLeft")
        assert browser.texts(".tip > *") == ["Rank 2, step 9", "Not late"]
        assert browser.log() == []
