"""A Sankey diagram of the flows between classes over all observed years."""

import math

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from lucflow.report.data import ReportData
from lucflow.report.plotting import add_color_legend, create_subplots

# Fractions of the total area.
_TOTAL_NODE_PADDING = 0.25
_MIN_FLOW_FRACTION = 2e-4
_NODE_HALF_WIDTH = 0.08  # as a fraction of the distance between two years
_MAX_TICK_COUNT = 12
_CURVE_PARAMETER = np.linspace(0, 1, num=14)
_SMOOTHSTEP = _CURVE_PARAMETER**2 * (3 - 2 * _CURVE_PARAMETER)


def plot_sankey(results: ReportData) -> Figure:
    """Plot a node for each class and year, linked by ribbons as thick as the flows' areas."""
    years = results.years
    colors = results.legend.colors
    class_count = len(results.legend)
    areas = np.array([results.get_class_areas(year) for year in years])
    total_area = areas.sum(axis=1).max()
    padding = np.arange(class_count) * total_area * _TOTAL_NODE_PADDING / class_count
    node_tops = areas.cumsum(axis=1) - areas + padding
    flow_areas = results.get_table("transitions")["area_ha"].to_numpy()
    ribbons = []
    for period_index, flows in enumerate(flow_areas.reshape(-1, class_count, class_count)):
        start_tops = node_tops[period_index][:, None] + flows.cumsum(axis=1) - flows
        end_tops = node_tops[period_index + 1] + flows.cumsum(axis=0) - flows
        x = period_index + _NODE_HALF_WIDTH + _CURVE_PARAMETER * (1 - 2 * _NODE_HALF_WIDTH)
        for source, target in np.argwhere(flows > _MIN_FLOW_FRACTION * total_area):
            start_top = start_tops[source, target]
            y = start_top + _SMOOTHSTEP * (end_tops[source, target] - start_top)
            bottom = y[::-1] + flows[source, target]
            outline = np.column_stack([np.r_[x, x[::-1]], np.r_[y, bottom]])
            is_change = source != target
            fill_color = to_rgba(colors[source], alpha=0.85 if is_change else 0.22)
            ribbons.append((is_change, outline, fill_color))
    ribbons.sort(key=lambda ribbon: ribbon[0])  # change is drawn above persistence
    _, outlines, fill_colors = zip(*ribbons, strict=True)
    nodes = [
        [
            (year_index - _NODE_HALF_WIDTH, top),
            (year_index + _NODE_HALF_WIDTH, top),
            (year_index + _NODE_HALF_WIDTH, top + area),
            (year_index - _NODE_HALF_WIDTH, top + area),
        ]
        for year_index in range(len(years))
        for top, area in zip(node_tops[year_index], areas[year_index], strict=True)
    ]
    figure, (axes,) = create_subplots(1, column_count=1, aspect=0.5 + class_count / 100)
    axes.add_collection(PolyCollection(outlines, facecolors=fill_colors, linewidths=0))
    axes.add_collection(PolyCollection(nodes, facecolors=colors * len(years), linewidths=0))
    ticks = range(len(years) - 1, -1, -math.ceil(len(years) / _MAX_TICK_COUNT))
    axes.set_xticks(ticks, [str(years[index]) for index in ticks])
    axes.set(
        xlim=(-_NODE_HALF_WIDTH, len(years) - 1 + _NODE_HALF_WIDTH),
        ylim=(total_area * (1 + _TOTAL_NODE_PADDING), 0),
        yticks=[],
        ylabel=f"height is area; the classes sum to {total_area:,.0f} ha",
    )
    axes.spines[:].set_visible(False)
    add_color_legend(figure, colors, results.legend.names)
    return figure
