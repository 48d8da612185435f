"""Draws opscope's costs beside its peers', from the rows of a whole run."""

import re
from pathlib import Path

from matplotlib.figure import Figure

from rows import Row

OURS, THEIRS = "#2563eb", "#a3adbb"

# Each panel's title and unit, and the label of the row for each bar.
PANELS = {
    ("A span from C", "ns"): {
        "opscope": "span, 1 thread",
        "Tracy (shared)": "span, 1 thread, Tracy",
        "LTTng": "span, 1 thread, LTTng",
    },
    ("The whole process's CPU, a span", "ns"): {
        "opscope": "whole process CPU a span, .ops",
        "Tracy (shared)": "whole process CPU a span, Tracy",
        "LTTng": "whole process CPU a span, LTTng",
    },
    ("A span from Python", "ns"): {
        "opscope": "Python span, recording",
        "VizTracer": "VizTracer's log_event, recording",
        "record_function": "record_function, recording",
    },
    ("Added to a PyTorch operator", "ns"): {
        "opscope": "added by opscope, our defaults",
        "torch.profiler": "added by torch.profiler, our defaults",
    },
    ("Stopping after a million operators", "ms"): {
        "opscope": "opscope's stop and table",
        "torch.profiler": "torch.profiler's stop(), 1 million operators",
    },
    ("Reading 300 MB of JSON", "s"): {
        "opscope": "stats on 300 MB, against it",
        "Python's json": "Python's json on 300 MB",
    },
}


def draw(rows: list[Row], path: Path) -> None:
    figures = {row.label: row.figure for row in rows}
    figure = Figure(figsize=(11, 3.5), layout="constrained")
    panels = figure.subplots(2, 3, height_ratios=[3.4, 2.4]).flat
    for axes, ((title, unit), bars) in zip(panels, PANELS.items(), strict=True):
        values = [
            float(re.findall(rf"([\d.]+) {unit}\b", figures[row])[0]) for row in bars.values()
        ]
        drawn = axes.barh(list(bars), values, color=[OURS] + [THEIRS] * (len(bars) - 1))
        labels = [f"{value:,.{0 if value >= 10 else 2}f} {unit}" for value in values]
        axes.bar_label(drawn, labels, padding=4)
        axes.set(xticks=[], xlim=(0, 1.35 * max(values)), ylim=(len(bars) - 0.2, -0.6))
        axes.set_title(title, loc="left", fontsize=11, fontweight="bold")
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=120)
