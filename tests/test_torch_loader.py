"""A wait for a DataLoader is traced to the worker that made the batch."""

import importlib.util
import json
import sys
from pathlib import Path

import pytest

from support import viewers
from support.python_api import read_spans, with_prelude
from support.why_answers import ARROWS, blamed

LOADERS = Path(__file__).parent / "programs" / "loaders.py"

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def count_right_links(spans):
    """Each batch that the loop got was made in the job that its wait names last."""
    jobs = {s.args["job_id"]: s for s in spans if "job_id" in s.args and s.name != "submit"}
    items = [span for span in spans if span.name.startswith("item ")]
    count = 0
    for span in spans:
        if span.name == "next(DataLoader)":
            wait = span
        elif span.name.startswith("got "):
            job = jobs[int(wait.args["waits_for"].split(",")[-1])]
            made = [
                item.name
                for item in items
                if item.pid == job.pid and job.start_ns <= item.start_ns <= job.end_ns
            ]
            assert made == [span.name.replace("got", "item")]
            count += 1
    return count


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_the_slow_dataset_is_blamed_and_another_loaders_prefetch_is_not(cli, tmp_path, method):
    summary = cli("run", "-o", "a.ops", "--", sys.executable, LOADERS, method, "planted").stderr
    assert "\nsubmit " not in summary
    assert "run again with --set profile_layers=true" in summary
    for name in "a.json", "a.pftrace":
        cli("convert", "a.ops", "-o", name)
    assert count_right_links(read_spans(tmp_path / "a.json")) == 7
    causes = blamed(cli, "a.json")
    assert [name for name in causes["next(DataLoader)"] if name != "worker start"] == ["Slow"]
    assert causes["iter(DataLoader)"] == ["Slow"]
    for name in "a.json", "a.pftrace":
        errors, arrows = viewers.perfetto_sql(tmp_path / name, viewers.IMPORT_ERRORS, ARROWS)
        assert errors == []
        assert ["Slow", "next(DataLoader)", 7] in arrows
        assert ["submit", "Slow", 9] in arrows
    table = cli("why", "a.ops").stdout
    assert "DataLoader worker" in table
    assert (
        "(nothing running)  passing batches between processes"
        in cli("why", "a.ops", "--top=0").stdout
    )
    assert "pt_data_worker" not in table
    assert "queued by enumerate(DataLoader)" not in table


def test_every_kind_of_loader_is_linked_rightly_and_gives_the_same(run, cli, tmp_path):
    argv = [sys.executable, LOADERS, "fork", "others"]
    assert cli("run", "-o", "a.json", "--", *argv).stdout == run(argv).stdout
    assert count_right_links(read_spans(tmp_path / "a.json")) == 6 + 6 + 5 + 5 + 6 + 5
    assert blamed(cli, "a.json")["next(DataLoader)"][0] == "worker start"


def test_in_a_profile_block_and_where_the_cause_cannot_be_known(python, cli, tmp_path):
    with_prelude(python)("""
        import torch
        from torch.utils.data import DataLoader, dataloader

        class Slow:
            def __len__(self):
                return 2

            def __getitem__(self, index):
                time.sleep(0.1)
                return index

        early = iter(DataLoader(Slow(), num_workers=1))
        with opscope.profile("early.json"):
            assert list(early) == [0, 1]
        with opscope.profile("block.json"):
            assert list(DataLoader(Slow(), num_workers=1)) == [0, 1]
        with opscope.profile("late.json"), raises(RuntimeError, "timed out"):
            list(DataLoader(Slow(), batch_size=2, num_workers=1, timeout=0.001))

        # No accelerator is here, so torch's own thread runs with a stand-in for the device.
        torch.accelerator.is_available = lambda: True
        torch.accelerator.current_accelerator = lambda *args, **kwargs: None
        torch.accelerator.current_device_index = lambda: 0
        torch.accelerator.set_device_index = lambda index: None
        dataloader._utils.pin_memory.pin_memory = lambda data, *device: time.sleep(0.5) or data
        with opscope.profile("pinned.json"):
            assert list(DataLoader(Slow(), num_workers=1, pin_memory=True)) == [0, 1]
    """)

    def kinds(name):
        files = tmp_path.glob(f"{name}*.json")
        (wait,) = json.loads(cli("why", *files, "--format", "json").stdout)["waits"]
        return [cause["kind"] for cause in sorted(wait["causes"], key=lambda cause: -cause["ns"])]

    assert "Slow" in blamed(cli, *tmp_path.glob("block*.json"))["next(DataLoader)"]
    assert kinds("early") == ["unknown"]
    assert kinds("pinned")[0] == "unknown"
    (arrows,) = viewers.perfetto_sql(tmp_path / "late.json", ARROWS)
    assert arrows == []
