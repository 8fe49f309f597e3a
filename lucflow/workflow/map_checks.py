"""Anomalies in readable maps: years, nodata values or codes that contradict the study file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np

from lucflow.core.tiles import NODATA, Array
from lucflow.demand.anomalies import (
    COMMON_NODATA_CODES,
    detect_background_class,
    downsample_map,
    find_swapped_classes,
    has_class_like_nodata,
)
from lucflow.demand.editions import Outlier, find_blended_classes, iter_outliers
from lucflow.demand.label_leaks import TileSample
from lucflow.demand.transitions import cross_tabulate
from lucflow.legend import LandClass, Legend
from lucflow.workflow.inputs import StudyInputs

_MIN_COVERAGE_FRACTION = 0.6  # of the valid cells of the map that has the most


def _format_values(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def _is_unnamed(land_class: LandClass) -> bool:
    return land_class.name in (str(land_class.code), f"class {land_class.code}")


def _find_nodata_problems(
    inputs: StudyInputs, maps: Mapping[int, Array], legend: Legend
) -> Iterator[str]:
    """Yield a problem for a class that is declared as nodata, and for the reverse."""
    files = (file for year in maps for file in inputs.get_map_files(year))
    downsampled_maps = [downsample_map(land_use) for land_use in maps.values()]
    nodata_values = inputs.reader.read_nodata_values(files)
    if len(legend) == 1 and nodata_values:
        yield (
            f"land_use.nodata: the maps have one class, as {nodata_values[0]:g} counts as no data. "
            "Set land_use.nodata to null, and list that code under land_use.classes if you list "
            "any."
        )
        return
    for index, code in enumerate(legend.codes):
        if not (_is_unnamed(legend.classes[index]) and code in COMMON_NODATA_CODES):
            continue
        if evidence := detect_background_class(downsampled_maps, index, len(legend)):
            suggestion = _format_values(sorted({*nodata_values, code}))
            yield (
                f"land_use.nodata: the code {code} {evidence.description}, so it probably means "
                f"no data. If so, set land_use.nodata to [{suggestion}] and take it out of "
                "land_use.classes; if it is a class, name it there."
            )
    possible_codes = [value for value in nodata_values if 0 <= value <= max(legend.codes) + 1]
    uses_file_nodata = inputs.study.land_use.nodata == "file"
    if uses_file_nodata and possible_codes and has_class_like_nodata(downsampled_maps):
        other_values = [value for value in nodata_values if value != possible_codes[0]]
        suggestion = f"[{_format_values(other_values)}]" if other_values else "null"
        yield (
            f"land_use.nodata: the files say that {possible_codes[0]:g} is no data, but its cells "
            "lie inside the area and move between dates, as a class such as water does. If it is "
            f"a class, set land_use.nodata to {suggestion} and add it to land_use.classes; if "
            f"not, set land_use.nodata to [{_format_values(nodata_values)}]."
        )


def _find_coverage_problems(maps: Mapping[int, Array]) -> Iterator[str]:
    valid_counts = {year: np.count_nonzero(land_use != NODATA) for year, land_use in maps.items()}
    max_year = max(valid_counts, key=valid_counts.__getitem__)
    max_count = valid_counts[max_year]
    incomplete_years = [
        year for year, count in valid_counts.items() if count < _MIN_COVERAGE_FRACTION * max_count
    ]
    *_, previous_map, last_map = maps.values()
    if incomplete_years:
        yield (
            f"land_use.maps: the map of {' and '.join(map(str, incomplete_years))} covers only "
            f"{valid_counts[incomplete_years[0]] / max_count:.0%} as much land as that of "
            f"{max_year}. Add its other tiles as a list, leave it out, or limit the study to its "
            "land with `mask`."
        )
    elif not (np.maximum(previous_map, last_map) != NODATA).any():
        yield "land_use.maps: the last two maps share no cell. Check their extents."


def _find_duplicate_maps(maps: Mapping[int, Array]) -> Iterator[str]:
    year_by_hash: dict[int, int] = {}
    for year, land_use in maps.items():
        if (first_year := year_by_hash.setdefault(hash(land_use.tobytes()), year)) != year:
            yield (
                f"land_use.maps: {first_year} and {year} are the same map, so there is no change "
                "to learn from or to score. Check that each year has its own file or `band`. If "
                "one raster holds the year or period of change, give each year its last value that "
                "counts as changed: {file: ..., changed_until: 1}."
            )
            return


def _is_confirmed(inputs: StudyInputs, year: int) -> bool:
    """Return whether the study vouches for the codes of the map of `year`."""
    classify = inputs.study.land_use.classify
    return classify.trusted if classify else inputs.get_map_files(year)[0].recode is not None


def _format_edition_problem(inputs: StudyInputs, year: int, evidence: str, remedy: str) -> str:
    if inputs.study.land_use.classify:
        return (
            f"land_use.classify, in {year}: {evidence}. Look at {inputs.get_map_files(year)[0]}, "
            "and correct that year's samples or imagery. If that change is real, add "
            "`trusted: true`."
        )
    return (
        f"land_use.maps.{year}: {evidence}. {remedy}; if that change is real, write it as "
        "{file: ..., recode: {}}."
    )


def _find_swapped_codes(
    inputs: StudyInputs, years: Iterable[int], tables: Array, legend: Legend
) -> Iterator[str]:
    names, codes = legend.names, legend.codes
    for (start, end), table in zip(pairwise(years), tables, strict=True):
        if _is_confirmed(inputs, end):
            continue
        if pairs := list(find_swapped_classes(table)):
            examples = ", ".join(
                f"{names[source]} becomes {names[target]}" for source, target in pairs[:4]
            )
            recode = ", ".join(f"{codes[target]}: {codes[source]}" for source, target in pairs)
            evidence = f"its codes look swapped, as since {start} nearly all {examples}"
            remedy = f"If so, write it as {{file: ..., recode: {{{recode}}}}}"
            yield _format_edition_problem(inputs, end, evidence, remedy)
            return


def _find_blended_classes(maps: Mapping[int, Array], legend: Legend) -> Iterator[str]:
    """A class that the study names is real."""
    if sum(map(_is_unnamed, legend.classes)) < 2:
        return
    years_by_code = defaultdict(list)
    for year, land_use in TileSample(maps).maps.items():
        for index in find_blended_classes(land_use, legend.codes):
            if _is_unnamed(legend.classes[index]):
                years_by_code[legend.codes[index]].append(year)
    if len(years_by_code) > 1:
        years = sorted({year for listed in years_by_code.values() for year in listed})
        yield (
            f"land_use.maps: in {_format_values(years)}, the codes "
            f"{_format_values(sorted(years_by_code))} lie only on borders between a lower and a "
            "higher code, so the maps were probably resampled bilinearly. Give the original maps, "
            "which lucflow aligns itself; or move those codes from land_use.classes to "
            "land_use.nodata. If they are classes, name them."
        )


def _describe_outlier(outlier: Outlier, legend: Legend) -> tuple[str, str]:
    """Return the evidence, and the remedy."""
    reversal = "and no other period has the like"
    if outlier.reverted_fraction is not None:
        reversal = f"and the next map reverts {outlier.reverted_fraction:.0%} of it"
    if outlier.class_index is None:
        evidence = f"it differs from the map before, {reversal}"
        return evidence, "If it is shifted or was made differently, correct it or leave it out"
    code, name, _ = legend.classes[outlier.class_index]
    evidence = (
        f"its {'surplus' if outlier.is_surplus else 'lack'} of {name} is "
        f"{outlier.change_fraction:.0%} of a period's change, {reversal}"
    )
    remedy = (
        "If its legend differs, give the codes that it splits or joins one name in "
        "land_use.classes, or leave it out"
    )
    if outlier.is_surplus:
        remedy = (
            f"If {code} also fills its gaps, write it as {{file: ..., recode: {{{code}: null}}}}. "
            + remedy
        )
    return evidence, remedy


def _find_outlier_maps(
    inputs: StudyInputs, maps: Mapping[int, Array], tables: Array, legend: Legend
) -> Iterator[str]:
    downsampled_maps = {year: downsample_map(land_use) for year, land_use in maps.items()}
    for outlier in iter_outliers(downsampled_maps, tables):
        if not _is_confirmed(inputs, outlier.year):
            yield _format_edition_problem(inputs, outlier.year, *_describe_outlier(outlier, legend))
            return


def find_map_anomalies(inputs: StudyInputs, maps: Mapping[int, Array], legend: Legend) -> list[str]:
    """Return the problems of the first check that fails, since each can cause the later ones.

    Args:
        maps: Class indices into `legend`, by year in ascending order.
    """
    tables = np.array([cross_tabulate(*pair, len(legend)) for pair in pairwise(maps.values())])
    lazy_checks = (
        _find_nodata_problems(inputs, maps, legend),
        _find_duplicate_maps(maps),
        _find_coverage_problems(maps),
        _find_swapped_codes(inputs, maps, tables, legend),
        _find_blended_classes(maps, legend),
        _find_outlier_maps(inputs, maps, tables, legend),
    )
    for check in lazy_checks:
        if problems := list(check):
            return problems
    return []
