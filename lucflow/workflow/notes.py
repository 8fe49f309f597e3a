"""The caveats that go in the `note` column of the tables, and under the figures."""

from collections.abc import Mapping

from lucflow.config.schema import Study
from lucflow.models.registry import MODELS
from lucflow.results.layout import BEST

GENERATED_DATA_NOTE = "generated data: no evidence about real land"


def _join_notes(conditions: Mapping[str, object]) -> str:
    return "; ".join(note for note, applies in conditions.items() if applies)


def get_data_note(study: Study) -> str:
    """Return the caveat for generated data; empty for real data."""
    return GENERATED_DATA_NOTE if study.generated else ""


def get_backtest_note(study: Study, validates_on_test: bool) -> str:
    return _join_notes(
        {
            GENERATED_DATA_NOTE: study.generated,
            "validated on part of the test period": validates_on_test,
            "tuned on the hindcast's period": study.tuning.use,
        }
    )


def get_score_notes(study: Study) -> dict[str, str]:
    """Return the note of each model and reference map, in the row order of the score tables."""
    notes = {}
    for name in [*study.models, BEST, "no-change", "random"]:
        is_model = name in (*MODELS, BEST)
        uses_images = name in MODELS and MODELS[name].uses_images
        uses_observed_demand = study.demand.method == "observed" and name != "no-change"
        notes[name] = _join_notes(
            {
                GENERATED_DATA_NOTE: study.generated,
                "validated on part of the test period": is_model and study.validation == "paper",
                "demand taken from the test date": uses_observed_demand,
                "the land-use map stands in for imagery": uses_images and not study.imagery,
            }
        )
    return notes
