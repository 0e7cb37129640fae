"""A network that PyTorch trained gives the same in the engine. This runs only where torch is installed."""

import numpy as np
import pytest

from face_rw.core.window import Window
from face_rw.image.sampling import crop_window, standardise
from face_rw.nn import network
from face_rw.nn.layers import conv, dense, upsample

torch = pytest.importorskip('torch')
from training import architectures, networks, quantise, shipped, views  # noqa: E402

LAYERS = [
    conv(20, 8, 4, 2),
    conv(24, stride=2),
    conv(24),
    conv(24, add=-2),
    dense(40),
    dense(7, relu=False),
    conv(20, 1, 1, 0, source=3),
    upsample(add=0),
    conv(3, relu=False),
]


@pytest.mark.parametrize('fine, count', [({}, 0), ({'fine': ['n']}, 1), ({'all_fine': ['n']}, 8)])
def test_a_saved_network_gives_what_the_trained_one_does(fine, count, tmp_path, monkeypatch):
    monkeypatch.setattr(networks, '_CPU_HAS_BF16', False)
    torch.manual_seed(0)
    trained = networks.Network((24, 32, 3), LAYERS, [np.arange(7), -2], [3, [1, 10, 100]])
    rng = np.random.default_rng(0)
    inputs = (rng.uniform(-1, 2, (520, 1, 1, 3)) + rng.normal(0, 0.5, (520, 24, 32, 3))).astype('f4')
    quantise.save(tmp_path / 'model.npz', {'n': trained}, {'n': inputs[20:]}, **fine)
    assert sum(array.dtype == np.int16 for array in np.load(tmp_path / 'model.npz').values()) == count
    packed = network.pack(np.load(tmp_path / 'model.npz'), 'n')
    found = zip(*(network.run_all(packed, x, network.NOT_BEGUN) for x in inputs[:20]))
    for engine, exact in zip(found, trained(torch.tensor(inputs[:20])), strict=True):
        exact = exact.detach().numpy().reshape(-1, exact.shape[-1])
        errors = np.reshape(engine, exact.shape) - exact
        assert (np.sqrt((errors**2).mean(0)) < 0.06 * exact.std(0)).all()


SHIPPED = [
    *((f'{file}_{name}', file, name) for file in ('quick', 'thorough') for name in ('face', 'eye', 'mouth')),
    ('proposal', 'detector', 'proposal'),
    ('glance', 'detector', 'glance'),
]


@pytest.mark.parametrize('key, file, name', SHIPPED)
def test_a_shipped_network_loaded_into_torch_gives_what_the_engine_does(key, file, name, portrait, monkeypatch):
    monkeypatch.setattr(networks, '_CPU_HAS_BF16', False)
    loaded = shipped.load_shipped(architectures.image_networks()[key], file, name)
    rng = np.random.default_rng(0)
    centre, side = {'eye': (108 + 97j, 50), 'mouth': (128 + 145j, 60)}.get(name, (128 + 118j, 150))
    windows = [Window(centre, side).moved(complex(*rng.normal(0, 0.06, 2)), rng.normal(1, 0.1) + 0j) for _ in range(12)]
    crops = [crop_window(portrait, window, loaded.input_shape[0]) for window in windows]
    inputs = np.array(
        [
            views.logarithm(torch.tensor(crop).float()).numpy() if name == 'proposal' else standardise(crop)
            for crop in crops
        ]
    )
    found = zip(*(network.run_all(network.shipped(file, name), x, network.NOT_BEGUN) for x in inputs))
    for engine, exact in zip(found, loaded(torch.tensor(inputs)), strict=True):
        exact = exact.detach().numpy()
        # The engine also rounds the values between the layers.
        assert np.std(np.reshape(engine, exact.shape) - exact) < 0.025 * exact.std()


def test_weights_of_another_architecture_are_refused():
    with pytest.raises(ValueError, match='other layers'):
        shipped.load_shipped(architectures.image_networks()['quick_eye'], 'thorough', 'eye')
