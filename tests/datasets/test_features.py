"""Driver encoding, imagery and per-cell features."""

import numpy as np
import pytest
from scipy import ndimage
from support import make_smooth_field

from lucflow.core.tiles import NODATA, Cells, Window
from lucflow.datasets.encoding import DriverEncoder
from lucflow.datasets.features import MultiscaleFeatureExtractor
from lucflow.datasets.imagery import normalize_imagery
from lucflow.datasets.neighbourhood import compute_enrichment
from lucflow.datasets.state import DriverLayer, Imagery, LandscapeState


def make_state(land_use, **fields):
    row_spacing = np.full((len(land_use), 2), 30.0)
    return LandscapeState(land_use, class_count=2, row_spacing=row_spacing, **fields)


def test_enrichment_is_local_fraction_divided_by_global_fraction():
    land_use = np.uint8([[1, 1, 0, 0], [1, 0, 0, 0], [NODATA, 0, 0, 0]])
    cells = Cells(rows=np.array([0, 1, 1]), cols=np.array([0, 1, 3]))
    enrichment = compute_enrichment(land_use, np.array([8, 3, 0]), cells, window_size=3)
    assert enrichment[1] == pytest.approx([(3 / 4) / (3 / 11), (3 / 8) / (3 / 11), 0])
    assert enrichment[2].tolist() == [0, 0, 0]


def test_driver_encoder_applies_statistics_of_calibration_state():
    def make_driver_state(soil, height):
        drivers = {
            "soil": DriverLayer(np.float32([soil]), is_categorical=True),
            "height": DriverLayer(np.float32([height])),
        }
        return make_state(np.zeros((1, 5), np.uint8), drivers=drivers)

    calibration_state = make_driver_state(soil=[7, 7, 30, 30, 30], height=[0, 10, 20, 30, np.nan])
    encoder = DriverEncoder.fit(calibration_state)
    assert encoder.feature_names == ["height", "height is missing", "soil = 7", "soil = 30"]

    later_state = make_driver_state(soil=[7, 30, 99, np.nan, 7], height=[0, 15, 30, 500, np.nan])
    window = Window(top=0, left=0, height=1, width=5)
    columns = np.concatenate(encoder.encode_window(later_state, window))
    assert columns[0] == pytest.approx(np.sqrt(3) * np.array([-1, 0, 1, 1, 0]), abs=1e-6)
    assert columns[1:].tolist() == [[0, 0, 0, 0, 1], [1, 0, 0, 0, 1], [0, 1, 0, 0, 0]]


def test_normalize_imagery_removes_gain_and_offset():
    shape = (50, 50)
    land_use = (make_smooth_field(shape, scale=3) > 0).astype(np.uint8)
    varying_band = land_use + make_smooth_field(shape, scale=1, seed=1)
    image = np.dstack([varying_band, np.full(shape, 7)]).astype(np.float32)
    normalized, normalized_drifted = np.empty_like(image), np.empty_like(image)
    class_means = normalize_imagery(image, land_use, class_count=2, output=normalized)
    normalize_imagery(image * 1.2 + 29, land_use, class_count=2, output=normalized_drifted)
    assert normalized_drifted == pytest.approx(normalized, abs=1e-4)
    assert class_means[1] == pytest.approx(normalized[land_use == 1].mean(axis=0), abs=1e-5)


def test_read_image_imputes_class_means_for_nodata_and_changed_cells():
    imagery = Imagery(
        values=np.float32([[[1], [np.nan], [3]]]),
        land_use=np.uint8([[0, 0, 0]]),
        class_means=np.float32([[10], [20]]),
    )
    state = make_state(np.uint8([[0, 0, 1]]), imagery=imagery)
    image = state.read_image(Window(top=0, left=-1, height=1, width=4))
    assert image.ravel().tolist() == [0, 1, 10, 20]


def test_multiscale_features_equal_window_statistics():
    land_use = (make_smooth_field((120, 120), scale=3) > 0).astype(np.uint8)
    band = make_smooth_field((120, 120), scale=2, seed=1)
    imagery = Imagery(band[..., None], land_use, class_means=np.zeros((2, 1), np.float32))
    state = make_state(land_use, imagery=imagery)
    class_names = ["a", "b"]
    extractor = MultiscaleFeatureExtractor(
        class_names, DriverEncoder({}), band_count=1, has_history=False
    )
    features = extractor.extract_tile(state, Cells(rows=np.array([60]), cols=np.array([50])))
    values = dict(zip(extractor.feature_names, features[0], strict=True))
    assert values["b in 81×81"] == pytest.approx(land_use[20:101, 10:91].mean())
    assert values["band 1 mean in 9×9"] == pytest.approx(band[56:65, 46:55].mean(), abs=1e-3)
    assert values["band 1 deviation in 27×27"] == pytest.approx(band[47:74, 37:64].std(), abs=1e-3)
    other_class = 1 - land_use[60, 50]
    expected_distance = 30 * ndimage.distance_transform_edt(land_use != other_class)[60, 50]
    assert values[f"distance to {class_names[other_class]}"] == pytest.approx(expected_distance)
