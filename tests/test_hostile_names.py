"""No name or path drives a terminal or a spreadsheet."""

import csv
import io
import json
import re

import pytest

GROUPINGS = ["name", "layer", "shape", "thread", "step"]
ESCAPES = "\x1b]0;x\x07\x9b\u202e\r\n"


def named_everywhere(text):
    where = {"pid": 7, "tid": 9, "ts": 1, "name": text}
    names = [("process_name", 0), ("thread_name", 9)]
    args = {"shapes": text, "dtypes": text}
    return [
        *({"ph": "M", "pid": 7, "tid": tid, "name": k, "args": {"name": text}} for k, tid in names),
        *(
            {"ph": "X", "cat": cat, "dur": 9 - i, "args": args} | where
            for i, cat in enumerate([f"{text},frame", "layer", "operator", text])
        ),
        *({"ph": ph, "cat": text, "args": {text: 1}} | where | {"ts": 20} for ph in "CiB"),
    ]


def csv_of(cli, tmp_path, events, *options):
    (tmp_path / "t.json").write_text(json.dumps(events))
    return cli("stats", "t.json", "-f", "csv", *options).stdout


@pytest.mark.parametrize("by", GROUPINGS)
def test_no_cell_is_a_formula(cli, tmp_path, by):
    for text in ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "\r=x", "\uff1dx", 'x";=y;"+z']:
        output = csv_of(cli, tmp_path, named_everywhere(text), "--by", by)
        assert "\nspan," in output
        for delimiter in ",;\t":
            for row in csv.reader(io.StringIO(output), delimiter=delimiter):
                assert not [cell for cell in row if re.match("[ ]*[-=+@\t\r\uff1d]", cell)]


def test_a_name_that_a_spreadsheet_would_change_is_marked(cli, tmp_path):
    marked = ["1e5", "2024-01-02", "1.10", "007", "12:30", "5%", "dec1", "1-Mar", "TRUE", "'a"]
    plain = ["0", "12", "e5", "conv1", "decoder1", "1.attn", "2d", "may", "aten::mm"]
    events = [{"ph": "X", "name": name, "ts": 0, "dur": 1} for name in marked + plain]
    names = {row["name"] for row in csv.DictReader(io.StringIO(csv_of(cli, tmp_path, events)))}
    assert names == {f"'{name}" for name in marked} | set(plain)


def assert_harmless(result):
    text = result.stdout + result.stderr
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
    assert re.search(r"\\(x|u00)1b", text)


@pytest.mark.parametrize("by", GROUPINGS)
@pytest.mark.parametrize("output", ["table", "json", "csv"])
def test_no_name_reaches_the_terminal_raw(cli, tmp_path, by, output):
    (tmp_path / "t.json").write_text(json.dumps(named_everywhere(ESCAPES)))
    assert_harmless(cli("stats", "t.json", "--by", by, "-f", output))


def test_no_path_or_option_reaches_the_terminal_raw(cli, tmp_path):
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / ESCAPES).write_text('[{"ph":"i","name":"a","ts":1},{"ph":')
    for arguments in (
        ["stats", "runs"],
        ["stats", ESCAPES],
        ["stats", "runs", "--name", ESCAPES],
        ["stats", "runs", "--by", ESCAPES],
        ["convert", "runs", "-o", f"{ESCAPES}.json"],
    ):
        result = cli(*arguments, check=False)
        assert_harmless(result)
        assert all(line.startswith(("opscope: ", "Try: ")) for line in result.stderr.splitlines())
