"""The chart in the docs: how many times as fast as each peer."""

from matplotlib.figure import Figure

_PEERS = ("ActiveRecord", "SQLAlchemy", "mysql", "tuned Powertools", "a bare loop", "Celery")


def draw(rows, path):
    shown = [
        (
            f"{name.partition(':')[0].replace(' (usual)', '')}, against {peer.partition(' (')[0]}",
            ratio,
        )
        for name, peer, ratio, _ in rows
        if peer.startswith(_PEERS) and ("1,000,000" in name or "100 at once" in name)
    ]
    labels, ratios = zip(*reversed(shown), strict=True)
    figure = Figure(figsize=(9, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(labels, ratios, color="#2f6fde"), fmt="%.1fx", padding=4)
    axes.axvline(1, color="#555555", linewidth=0.8, linestyle="--")
    axes.set_xlabel("onceward's speed, as a multiple of the other's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.1)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Software": None})
