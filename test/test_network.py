"""The network engine against plain numpy, and what it refuses."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import random_networks
from random_networks import random_arrays, reference

from face_rw.jit.compiler import processor_features
from face_rw.nn import network
from face_rw.nn.layers import connect, conv, dense, upsample

SHAPE, LAYERS = (12, 10, 3), [conv(20), conv(20, add=-1), conv(7, 1, 1, 0), dense(5, relu=False)]
SHIPPED = [
    (path.stem, key.removesuffix('.layers'))
    for path in sorted(network.MODELS.glob('*.npz'))
    for key in np.load(path).files
    if key.endswith('.layers')
]


def example(shape=SHAPE, layers=LAYERS):
    rng = np.random.default_rng(0)
    return random_arrays(rng, shape, layers), rng.normal(0, 1, shape).astype('f4')


def test_random_networks_match_numpy_bit_for_bit():
    for seed in range(150):
        random_networks.check(seed)


@pytest.mark.parametrize(
    'method, processor, features',
    [
        ('AVX-VNNI', 'haswell', 'avx2 avxvnni'),
        ('AVX2', 'haswell', 'avx2'),
        ('SSSE3', 'core2', 'ssse3'),
        ('plain', 'generic', ''),
    ],
)
def test_lesser_processors_give_the_same(method, processor, features):
    """Each takes the best method that it has, and none that this machine lacks."""
    if not processor_features() >= {'sse2', *features.split()}:
        processor, features, method = 'generic', '', ''
    settings = {'NUMBA_CPU_NAME': processor, 'NUMBA_CPU_FEATURES': ','.join(f'+{name}' for name in features.split())}
    said = subprocess.check_output(
        [sys.executable, random_networks.__file__, '40'], env=os.environ | settings, text=True
    )
    assert method in said


@pytest.mark.parametrize('file, name', SHIPPED)
def test_a_run_in_two_halves_gives_what_a_whole_one_does(file, name):
    packed = network.shipped(file, name)
    x = np.random.default_rng(0).normal(0, 1, network.model_file(file)[f'{name}.input']).astype('f4')
    whole = network.run_all(packed, x, network.NOT_BEGUN)
    # The second half does not read the input again.
    halves = network.run_all(packed, np.zeros_like(x), network.begin(packed, x))
    for found, expected in zip(halves, whole, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_run_that_another_network_began_is_refused():
    arrays, x = example()
    with pytest.raises(ValueError, match='another network'):
        network.run_all(network.pack(arrays, 'n'), x, np.zeros(64, np.uint8))


@pytest.mark.parametrize('file, name', SHIPPED)
def test_shipped_networks_match_numpy(file, name):
    arrays = network.model_file(file)
    x = np.random.default_rng(0).normal(0, 1, arrays[f'{name}.input']).astype('f4')
    np.testing.assert_array_equal(network.run(network.shipped(file, name), x), reference(arrays, name, x)[0])


def test_a_network_with_no_dense_layer_takes_any_size():
    arrays, _ = example((9, 9, 3), [conv(16, 8, 4, 0), conv(24, 1, 1, 0), conv(3, 1, 1, 0, relu=False)])
    packed = network.pack(arrays, 'n')
    for shape in ((8, 8, 3), (8, 61, 3), (130, 75, 3)):
        x = np.random.default_rng(1).normal(0, 1, shape).astype('f4')
        np.testing.assert_array_equal(network.run(packed, x), reference(arrays, 'n', x)[0])


@pytest.mark.parametrize(
    'layers, shape, cause',
    [
        (LAYERS, (12, 10, 1), 'channels'),
        (LAYERS, (12, 11, 3), 'height and width'),
        (LAYERS, (13, 9, 3), 'height and width'),
        ([conv(4, 8, 4, 0, relu=False)], (7, 10, 3), 'height and width'),
        ([conv(4), conv(4, stride=2), upsample(add=0), conv(1, relu=False)], (11, 10, 3), 'height and width'),
    ],
)
def test_an_input_that_does_not_fit_is_refused(layers, shape, cause):
    with pytest.raises(ValueError, match=cause):
        network.run(network.pack(example(SHAPE, layers)[0], 'n'), np.zeros(shape, 'f4'))


def test_inputs_that_are_not_finite_count_as_the_ends_of_the_range():
    arrays, x = example()
    finite = x.copy()
    x[0, 0], finite[0, 0] = (np.nan, -np.inf, np.inf), (-99, -99, 99)
    np.testing.assert_array_equal(network.run(network.pack(arrays, 'n'), x), reference(arrays, 'n', finite)[0])


@pytest.mark.parametrize(
    'layers, cause',
    [
        ([conv(4)], 'last layer must be an output'),
        ([conv(4)._replace(kind='pool')], r'layer 0 \(pool\): the kinds are'),
        ([conv(4), conv(5, add=-1)], 'layer 1.*cannot add'),
        ([conv(4), conv(4, source=1)], 'not an earlier layer'),
        ([conv(4), conv(4, source=-2)], "network's input"),
        ([conv(4, relu=False), dense(1, relu=False)], 'is an output'),
        ([conv(4, 11, 1, 0)], 'too small'),
        ([conv(4, stride=0)], 'must be positive'),
        ([dense(4)._replace(pad=1)], 'only a convolution'),
    ],
)
def test_layers_that_do_not_fit_are_named(layers, cause):
    with pytest.raises(ValueError, match=cause):
        connect(SHAPE, layers)


@pytest.mark.parametrize(
    'key, value, cause',
    [
        ('n.format', np.array(99), 'format 99'),
        ('n.weight1', None, 'lacks.*n.weight1'),
        ('n.weight3', np.zeros((1, 1, 7, 5), 'i1'), r'layer 3 \(dense\) needs'),
        ('n.weight2', np.zeros((1, 1, 20, 7), 'f4'), 'not float32'),
        ('n.weight1', np.full((3, 3, 20, 20), 17, 'i1'), 'overflow'),
        ('n.factors0', np.full((3, 20), np.nan), 'finite factors'),
    ],
)
def test_a_wrong_model_is_refused_on_loading(key, value, cause):
    arrays = example()[0] | {key: value}
    with pytest.raises(ValueError, match=f"network 'n'.*{cause}"):
        network.pack({key: value for key, value in arrays.items() if value is not None}, 'n')


def test_a_layer_too_large_for_32_bits_is_refused():
    arrays = example((400, 400, 1), [dense(1, relu=False)])[0] | {'n.weight0': np.full((400, 400, 1, 1), 64, 'i1')}
    with pytest.raises(ValueError, match='overflow 32 bits'):
        network.pack(arrays, 'n')


def test_threads_share_a_network():
    arrays, x = example((64, 64, 3), [*LAYERS[:3], conv(1, relu=False)])
    packed, inputs = network.pack(arrays, 'n'), [x * gain for gain in (1, -1, 2)]
    expected = [reference(arrays, 'n', given)[0] for given in inputs]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(
            list(pool.map(lambda given: network.run(packed, given), inputs * 100)), expected * 100
        )


def test_a_pickled_network_holds_no_address():
    arrays, x = example()
    copy = pickle.loads(pickle.dumps(network.pack(arrays, 'n')._replace(engine=0)))
    assert copy.engine and (network.run(copy, x) == reference(arrays, 'n', x)[0]).all()
