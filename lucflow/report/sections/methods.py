"""A methods paragraph from the run's settings and results, for an author to edit."""

from collections.abc import Iterator

from pyproj import CRS

from lucflow.core.rows import Row
from lucflow.report.blocks import PageBuilder
from lucflow.report.data import ReportData
from lucflow.report.formatting import (
    describe_models,
    format_distance,
    format_list,
    format_number,
    format_percent,
    format_quantity,
)
from lucflow.report.intervention_text import describe_interventions
from lucflow.report.skill_rating import SkillRating

TITLE = "Methods, for your paper"
IS_COLLAPSED = True
_MAX_LISTED_YEARS = 6


def _describe_data(results: ReportData) -> Iterator[str]:
    years = results.years
    settings = results.provenance["settings"]
    crs = results.metadata.grid.crs
    if len(years) <= _MAX_LISTED_YEARS:
        dates = format_list(years)
    else:
        dates = f"{len(years)} dates from {years[0]} to {years[-1]}"
    crs_suffix = f" ({crs_name})" if crs and (crs_name := CRS(crs).name) != "unknown" else ""
    yield (
        f"We modelled land-use change with lucflow {results.provenance['versions']['lucflow']}, "
        f"from {'generated maps' if results.note else 'maps'} of {dates}. "
        f"They have {len(results.legend)} classes "
        f"and cover {format_quantity(results.get_class_areas(years[-1]).sum())} ha "
        f"in cells of about {format_distance(results.cell_size_metres / 1000)}{crs_suffix}."
    )
    if settings["land_use"]["classify"]:
        yield "The maps were classified from imagery and labelled samples."
    yield "Past change was described by intensity analysis (Aldwaik and Pontius 2012)."
    inputs = ["each cell's surroundings on the map"]
    if settings["imagery"]:
        inputs.append("the imagery")
    if drivers := settings["drivers"]:
        inputs.append(f"the {'drivers' if len(drivers) > 1 else 'driver'} {format_list(drivers)}")
    models = results.projection_models if results.scenarios else results.models
    yield (
        f"Transition potentials were estimated by {describe_models(models)}, "
        f"from {format_list(inputs)}."
    )
    if monotonic_drivers := [name for name, driver in drivers.items() if driver["favours"]]:
        yield f"The direction in which {format_list(monotonic_drivers)} may act was set beforehand."


def _describe_projection(results: ReportData) -> Iterator[str]:
    is_regional = results.provenance["settings"]["trend"]["by_region"]
    regional_clause = ", shared among regions by their own past" if is_regional else ""
    yield (
        "Future amounts of change follow the transition rates between all pairs of maps from "
        f"{results.trend_start_year} on, with recent pairs weighted more{regional_clause}."
    )
    if results.provenance["settings"]["trend"]["method"] == "learned":
        yield (
            f"Those rates were multiplied by {results.trend.rate_factor:.2f}, a factor that a "
            "regression over 33 regions gives for the record's share of net change, its reversals "
            "and its steadiness."
        )
    if results.successful_scenarios:
        yield (
            "The most likely map allocates them to the most suitable cells, where suitability also "
            "reflects recent change nearby, adjacency and each cell's own past. Stochastic "
            "realisations were drawn with a DINAMICA cellular automaton (Soares-Filho et al. 2002)."
        )
    for scenario in results.successful_scenarios:
        interventions = "; ".join(text for _, text in describe_interventions(scenario.settings))
        realisation_count = scenario.settings.realisations
        noun = "realisations" if realisation_count > 1 else "realisation"
        yield (
            f"In the scenario “{scenario.name}” (to {scenario.years[-1]}, "
            f"{realisation_count} {noun}), {interventions or 'the trend goes on'}."
        )


def _describe_validation(results: ReportData) -> Iterator[str]:
    if not results.has_hindcast:
        yield "With only two maps, the projections could not be validated."
        return
    rating = SkillRating(results)
    scores = rating.most_likely_scores
    baseline_scores = rating.scores_by_map["baseline"]
    no_change_scores = rating.scores_by_map["no-change"]
    yield (
        f"To validate the method, we projected from {rating.origin_year} to {rating.target_year} "
        "with no later map. Kappa simulation (van Vliet et al. 2011) "
        f"was {format_number(scores['kappa_simulation'])} "
        f"and the figure of merit {format_number(scores['figure_of_merit'])}, "
        f"against {format_number(baseline_scores['kappa_simulation'])} "
        f"and {format_number(baseline_scores['figure_of_merit'])} "
        "for logistic regression with linear rates. "
        "Quantity disagreement (Pontius and Millones 2011) "
        f"was {format_percent(scores['quantity'], decimals=1)}, "
        f"against {format_percent(no_change_scores['quantity'], decimals=1)} for no change."
    )
    probability_scores = rating.probability_scores
    brier_ratio, block_ratio = (
        format_number(probability_scores[f"{score}_over_no_change"], ".2f")
        for score in ("brier", "block_rmse")
    )
    yield (
        f"The probabilities' Brier score was {brier_ratio} times that of no change, and the RMSE "
        f"of class areas in blocks of 32×32 cells {block_ratio} times."
    )
    note = results.get_table("backtest")["note"].iloc[0]
    if isinstance(note, str):
        yield f"Note: {note}."


def build_methods_paragraph(results: ReportData) -> str:
    """Return the text of methods.txt: the data, the projection, its validation and the seed."""
    sentences = [
        *_describe_data(results),
        *_describe_projection(results),
        *_describe_validation(results),
        f"The random seed was {results.provenance['seed']}.",
    ]
    return " ".join(sentences)


def build_context(page: PageBuilder) -> Row:
    return {"paragraph": build_methods_paragraph(page.results)}
