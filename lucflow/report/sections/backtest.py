"""The section that compares the projection from an earlier map with the observed maps."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from lucflow.core.rows import Row
from lucflow.metrics.agreement import divide_or_nan
from lucflow.report.blocks import ColumnFormats, PageBuilder, Table
from lucflow.report.formatting import (
    format_distance,
    format_number,
    format_percent,
    format_quantity,
)
from lucflow.report.map_layers import build_change_layer, build_outcome_layer
from lucflow.report.plotting import add_legend, create_subplots
from lucflow.report.skill_rating import SkillRating

TITLE = "How far projections can be trusted"
IS_COLLAPSED = True
_MAP_LABELS = {
    "most-likely": "most likely map",
    "realisations": "realisations",
    "realisation": "a realisation",
    "baseline": "established method",
    "no-change": "no change",
    "random": "scattered at random",
}


def _plot_skill_by_scale(rating: SkillRating) -> Figure:
    figure, (error_axes, agreement_axes) = create_subplots(2, column_count=2, aspect=0.6)
    sides_km = [errors.side_km for errors in rating.block_errors]
    ratios = [errors.ratio for errors in rating.block_errors]
    baseline_ratios = [
        divide_or_nan(errors.baseline_ha, errors.no_change_ha) for errors in rating.block_errors
    ]
    (error_line,) = error_axes.plot(sides_km, ratios, "D-", color="black", markersize=3.5)
    error_axes.plot(sides_km, baseline_ratios, "s--", color="C2", markersize=3.5)
    error_axes.axhline(1, color="#999", linewidth=0.7, zorder=0)
    error_axes.set(ylabel="error in areas, over no change's", ylim=(0, None))
    curves = rating.agreement_curves
    styles = {"most-likely": "o-", "realisation": "^-", "baseline": "s--", "random": ":"}
    lines = [
        agreement_axes.plot(curves[name], style, markersize=3.5)[0]
        for name, style in styles.items()
    ]
    agreement_axes.set(ylabel="change matched", ylim=(0, 1))
    for axes, sides in ((error_axes, sides_km), (agreement_axes, list(curves.index))):
        axes.set(xscale="log", xticks=sides[:: 1 + len(sides) // 5], xlabel="side of a block")
        axes.xaxis.set(
            major_formatter=FuncFormatter(lambda km, _: format_distance(km)),
            minor_locator=NullLocator(),
        )
        axes.yaxis.set_major_formatter(PercentFormatter(xmax=1, decimals=0))
    labels = ["probabilities", *(_MAP_LABELS[name] for name in styles)]
    add_legend(figure, [error_line, *lines], labels)
    return figure


def build_context(page: PageBuilder) -> Row | None:
    results = page.results
    if not results.has_hindcast:
        return None
    rating = SkillRating(results)
    origin_year, target_year = rating.origin_year, rating.target_year
    period_label = f"{origin_year} to {target_year}"
    origin_map = results.read_observed_map(origin_year)
    observed_map = results.read_observed_map(target_year)
    projected_map = results.read_land_use_map(f"{results.inputs.backtest}/{target_year}.tif")
    change_layers = [
        build_change_layer(results, f"Real change, {period_label}", origin_map, observed_map),
        build_change_layer(results, f"Projected change, {period_label}", origin_map, projected_map),
    ]
    outcome_layer = build_outcome_layer(
        results,
        title=f"The projection's hits and misses, {period_label}",
        years=(origin_year, target_year),
        simulated=projected_map,
        scores=rating.most_likely_scores,
    )
    score_columns: ColumnFormats = {
        "kappa_simulation": ("Kappa simulation", format_number),
        "figure_of_merit": ("figure of merit", format_number),
        "fks_7": ("fuzzy 7×7", format_number),
        "quantity": ("amount error", partial(format_percent, decimals=1)),
        "edges": ("edges over the real map's", partial(format_number, format_spec=".2f")),
    }
    area_columns: ColumnFormats = {
        "origin_ha": (f"in {origin_year}", format_quantity),
        "real_ha": (f"real, {target_year}", format_quantity),
        "area_ha": ("projected", format_quantity),
        "lowest_ha": ("range, from", format_quantity),
        "highest_ha": ("to", format_quantity),
        "within_range": ("held", lambda is_within_range: "yes" if is_within_range else "no"),
    }
    scores = results.get_table("backtest")
    areas = results.get_table("backtest_areas").query(f"year == {target_year}")
    areas = areas.assign(
        origin_ha=areas["class"].map(results.get_class_areas(origin_year)).fillna(0)
    )
    blocks = [
        page.add_chart(
            "resolution",
            _plot_skill_by_scale(rating),
            "Left: the error in each block's hectares; below 100 % beats assuming no change. "
            "Right: the share of real and projected change that the other matches in its block.",
        ),
        page.add_maps(
            "Tests",
            change_layers,
            "Each is coloured by what the land became.",
            figure_name="backtest",
        ),
        page.add_maps(
            "Tests",
            [outcome_layer],
            "Where the projection was right and wrong.",
            figure_name="backtest-outcomes",
        ),
        Table.from_columns("Hectares.", areas, {"class": "class"}, area_columns),
        Table.from_columns(
            "Scores in each year tested.",
            scores.assign(map=scores["map"].replace(_MAP_LABELS)),
            {"year": "year", "map": "map"},
            score_columns,
        ),
    ]
    note = scores["note"].fillna(results.note).iloc[0]
    return {"rating": rating, "blocks": blocks, "note": note if note != results.note else ""}
