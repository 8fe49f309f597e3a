"""The section with the figures of the paper's experiments, if they have been run."""

from pathlib import Path

from lucflow.core.rows import Row
from lucflow.report.blocks import Chart, PageBuilder
from lucflow.report.plotting import read_svg_data_url

TITLE = "Inside the networks"
IS_COLLAPSED = True
_CAPTIONS = {
    "paper/4-simulated": "The real map, beside each model's forecast with realistic patches.",
    "paper/5-activations": "What the networks' first layers pick out of one piece of the imagery.",
    "paper/6-tsne": "Test cells, arranged so that those which look alike to a network lie together "
    "(t-SNE). The more the colours separate, the more the imagery says about change.",
    "paper/spatial-weights": "How much conv-net heeds a neighbour at each distance: single "
    "channels in blue, and their mean in black.",
    "ablation/variants": "conv-net with other filter sizes, without spatial weights, and with "
    "average pooling.",
    "ablation/noise": "Skill as noise is added to the imagery: the mean and range of the seeds.",
}


def build_context(page: PageBuilder) -> Row | None:
    directories = {Path(path).name: path for path in page.results.inputs.experiment_figures}
    charts = [
        Chart(path.stem, read_svg_data_url(path), caption)
        for name, caption in _CAPTIONS.items()
        if (directory := directories.get(name.partition("/")[0]))
        and (path := Path(directory).parent / f"{name}.svg").exists()
    ]
    return {"charts": charts} if charts else None
