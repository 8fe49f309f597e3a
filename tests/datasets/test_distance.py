import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lucflow.core.tiles import iter_tiles
from lucflow.datasets.distance import ClassDistance


@given(
    st.integers(0, 1000),
    st.sampled_from([1, 3, 40, 5000]),
    st.sampled_from([(256, 900), (601, 300)]),
)
def test_tiled_distance_is_exact_for_rare_and_common_classes(seed, cell_count, shape):
    land_use = np.zeros(shape, np.uint8)
    land_use.flat[np.random.default_rng(seed).integers(land_use.size, size=cell_count)] = 1
    expected = ndimage.distance_transform_edt(land_use == 0, sampling=(20, 30))
    row_spacing = np.tile([20.0, 30.0], (shape[0], 1))
    distance = ClassDistance(land_use, class_index=1, row_spacing=row_spacing)
    for window in iter_tiles(shape, 150):
        np.testing.assert_allclose(
            distance.compute_window(window), expected[window.slices], rtol=1e-5
        )
