"""The races as a bar chart."""

COLOURS = {"kube-scheduler": "#9aa5b1", "moorage": "#1f6feb"}
LEFT, WIDTH, ROW, TOP = 140, 520, 36, 44


def svg(medians):
    races = {name: figures for name, figures in medians.items() if "pods/s: ratio" in figures}
    fastest = max(figures[f"pods/s: {who}"] for figures in races.values() for who in COLOURS)
    parts = [
        f'<text x="{LEFT - 8}" y="24" text-anchor="end" font-weight="bold">Pods bound/s</text>'
    ]
    for column, (who, colour) in enumerate(COLOURS.items()):
        x = LEFT + 130 * column
        parts.append(f'<rect x="{x}" y="14" width="12" height="12" fill="{colour}"/>')
        parts.append(f'<text x="{x + 18}" y="24">{who}</text>')
        for row, figures in enumerate(races.values()):
            length, y = WIDTH * figures[f"pods/s: {who}"] / fastest, TOP + ROW * row + 13 * column
            parts.append(
                f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="12" fill="{colour}"/>'
            )
    for row, name in enumerate(races):
        parts.append(
            f'<text x="{LEFT - 8}" y="{TOP + ROW * row + 17}" text-anchor="end">{name}</text>'
        )
    bottom = TOP + ROW * len(races)
    for tick in range(0, int(fastest) + 1, 200 if fastest > 400 else 50):
        x = LEFT + round(WIDTH * tick / fastest)
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="#000" stroke-opacity=".15"/>')
        parts.append(f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{tick}</text>')
    font = 'font-family="sans-serif" font-size="13"'
    size = f'width="{LEFT + WIDTH + 30}" height="{bottom + 26}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
            f'<rect {size} fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
