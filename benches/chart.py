"""Draws the ratios in rows from `compare.py --json` as an SVG bar chart, lost cells included."""

from __future__ import annotations

import argparse
import json
import math
from html import escape
from pathlib import Path

WIDTH, LABELS, MARGIN, TOP, LINE = 720, 230, 60, 52, 15
WON, LOST = "#2b6cb0", "#c2410c"


def chart(ratios: dict[tuple[str, str, str], float]) -> str:
    """Bars start at 1x on a logarithmic axis, so twice as slow is as long as twice as fast."""
    powers = [math.log2(ratio) for ratio in ratios.values() if ratio]
    low, high = math.floor(min([0, *powers])), math.ceil(max([1, *powers]))

    def x(power: float) -> float:
        return round(LABELS + (power - low) / (high - low) * (WIDTH - LABELS - MARGIN), 1)

    def text(left: float, y: float, content: str, style: str = "") -> str:
        return f'<text x="{left}" y="{y}" {style}>{escape(content)}</text>'

    bars, y = [], TOP
    for job in dict.fromkeys(job for job, _, _ in ratios):
        y += LINE // 2
        bars.append(text(8, y + 10, job, 'font-weight="bold"'))
        for cell, ratio in ratios.items():
            if cell[0] != job:
                continue
            left, right = sorted([x(0), x(math.log2(ratio or 1))])
            size = f'width="{right - left:.1f}" height="{LINE - 3}"'
            fill = f'fill="{WON if ratio >= 1 else LOST}"'
            bars += [
                text(LABELS - 8, y + 10, " ".join(cell[1:]), 'text-anchor="end"'),
                f'<rect x="{left}" y="{y}" {size} {fill}/>',
                text(right + 4, y + 10, f"{ratio:.2f}×" if ratio else "wrong answer", fill),
            ]
            y += LINE
    axis = []
    for power in range(low, high + 1):
        axis += [
            f'<path d="M{x(power)} {TOP}V{y}" stroke="{"#ddd" if power else "#333"}"/>',
            text(x(power), TOP - 5, f"{2**power:g}×", 'text-anchor="middle"'),
        ]
    title = "huozi's speed over that of the fastest exact peer"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"'
            f' font-family="sans-serif" font-size="11" role="img"><title>{title}</title>',
            '<rect width="100%" height="100%" fill="white"/>',
            text(8, 22, title, 'font-size="15"'),
            *axis,
            *bars,
            "</svg>\n",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="JSON lines; of two for one cell, the later counts")
    parser.add_argument("svg", type=Path)
    args = parser.parse_args()
    rows = map(json.loads, filter(str.strip, args.rows.read_text("utf-8-sig").splitlines()))
    ratios = {(row["job"], row["vocab"], row["corpus"]): row["ratio"] for row in rows}
    args.svg.write_text(chart(ratios), "utf-8")


if __name__ == "__main__":
    main()
