"""`best`: the ensemble or, without one, each transition's best model on the validation data."""

from lucflow.core.files import Paths, write_json
from lucflow.models.metadata import read_validation_results
from lucflow.models.registry import MODELS
from lucflow.results.metadata import PeriodTransitions
from lucflow.results.trained_models import TrainedModels
from lucflow.stages.settings.train import ChooseBestModelSettings

FORMAT_VERSION = 1


def choose_best_model(
    settings: ChooseBestModelSettings,
    *,
    raster_metadata: str,
    transitions: str,
    trained_models: Paths,
    choice: str,
) -> None:
    """Write each transition's chosen model, and the validation AUC-PR of all candidates."""
    period_transitions = PeriodTransitions.from_files(raster_metadata, transitions)
    legend = period_transitions.legend
    candidates = TrainedModels(period_transitions, trained_models)
    auc_pr_by_model = {
        model: read_validation_results(candidates.list_directories(model)).auc_pr
        for model in sorted(settings.models)
    }
    auc_pr_by_key = {
        legend.get_transition_key(transition): {
            model: auc_pr[transition] for model, auc_pr in auc_pr_by_model.items()
        }
        for transition in period_transitions.transitions
    }
    ensembles = [model for model in settings.models if MODELS[model].is_ensemble]
    model_by_key = {
        legend.get_transition_key(transition): model
        for transition, model in candidates.select_best_models(ensembles or settings.models).items()
    }
    document = {
        "format_version": FORMAT_VERSION,
        "chosen": model_by_key,
        "validation_auc_pr": auc_pr_by_key,
    }
    write_json(choice, document)
