"""Random 8-bit networks, and what they must give, in plain numpy. Run as a script, it checks the engine on them."""

import sys

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from face_rw.jit.products import METHOD
from face_rw.nn import network, weights
from face_rw.nn.layers import connect, conv, dense, upsample


def random_layers(rng):
    """An input shape and layers of every kind, of any width, with links to any earlier layer."""
    shape, layers = (*rng.integers(1, 21, 2).tolist(), int(rng.integers(1, 6))), []
    for left in range(rng.integers(8), -1, -1):
        while True:
            hidden = [i for i, layer in enumerate(layers) if layer.relu]
            more = {'relu': left > 0 and (not hidden or rng.random() < 0.8), 'source': -1}
            if hidden:
                more['source'] = int(rng.choice(hidden[-2:])) - len(layers) * int(rng.integers(2))
            channels = int(rng.choice([1, 3, 8, 16, 17, 20, 32, 40, 50]))
            if hidden and rng.random() < 0.7 and left % 2:
                more['add'] = int(rng.choice(hidden))
                channels = layers[more['add']].channels or channels
            size, stride, pad = rng.choice([1, 1, 2, 3, 3, 8]), rng.choice([1, 1, 1, 2, 4]), rng.integers(3)
            kinds = conv(channels, int(size), int(stride), int(pad), **more), dense(channels, **more), upsample(**more)
            layer = kinds[rng.choice(3, p=[0.7, 0.1, 0.2])]
            try:
                node = connect(shape, [*layers, layer, *[dense(1, relu=False)] * layer.relu])[len(layers)]
            except ValueError:
                continue
            if max(node.writes[:2]) <= 40:
                layers.append(layer)
                break
    return shape, layers


def random_arrays(rng, shape, layers):
    """The arrays of a network named 'n', whose weights reach their limit, and whose activations both of theirs."""
    arrays = {
        'n.format': np.array(network.NETWORK_FORMAT),
        'n.input': np.array(shape),
        'n.gain': np.float32(rng.uniform(30, 200)),
        'n.zero': rng.integers(256),
        'n.layers': network.stored_layers(layers),
    }
    for i, node in enumerate(connect(shape, layers)):
        outputs, spread, middle = node.writes[2], 100, 100
        if node.layer.kind != 'upsample':
            real = rng.normal(rng.choice([0, 0, -9, 9], outputs), 1, (*node.extent, node.reads[2], outputs))
            real *= 127.9 / weights.largest_group(weights.in_groups(real, i == 0, node.layer.kind == 'dense'))
            fine = rng.random() < 0.2 and real[..., 0].size < 4000
            real *= 15.5 if fine else 1
            arrays[f'n.weight{i}'] = real.astype(np.int16 if fine else np.int8)
            spread, middle = 100 * np.sqrt((real**2).sum((0, 1, 2))), 100 * real.sum((0, 1, 2))
        scale = rng.uniform(50, 200, outputs) / spread
        factors = scale, rng.normal(100, 50, outputs) - scale * middle, rng.uniform(0, 1, outputs)
        arrays[f'n.factors{i}'] = np.array(factors, np.float32)
    return arrays


def reference(arrays, name, x):
    """A network's outputs, from sums that cannot overflow."""
    zero, outputs = arrays[f'{name}.zero'], []
    tensors = [np.floor(np.clip(x * arrays[f'{name}.gain'] + np.float32(zero + 0.5), 0, 255))]
    for i, node in enumerate(network.read_nodes(arrays, name)):
        layer, given = node.layer, tensors[node.source].astype(np.int64)
        if layer.kind == 'upsample':
            sums = given.repeat(2, 0).repeat(2, 1)
        else:
            padded = np.pad(given, [(layer.pad,) * 2] * 2 + [(0, 0)], constant_values=0 if i else zero)
            windows = sliding_window_view(padded, node.extent, (0, 1))[:: layer.stride, :: layer.stride]
            sums = np.tensordot(windows, arrays[f'{name}.weight{i}'].astype(np.int64), ((3, 4, 2), (0, 1, 2)))
        scale, bias, added_scale = arrays[f'{name}.factors{i}']
        y = sums.astype(np.float32) * scale + bias
        if node.add is not None:
            y += tensors[node.add] * added_scale
        tensors.append(np.floor(np.clip(y, 0, 255)))
        outputs += [] if layer.relu else [y]
    return outputs


def check(seed):
    """Compare the engine with the reference on one network, bit for bit."""
    rng = np.random.default_rng(seed)
    shape, layers = random_layers(rng)
    arrays = random_arrays(rng, shape, layers)
    packed = network.pack(arrays, 'n')
    for x in (rng.normal(0, 1, shape).astype(np.float32), np.full(shape, 9, np.float32)):
        for found, expected in zip(
            network.run_all(packed, x, network.NOT_BEGUN), reference(arrays, 'n', x), strict=True
        ):
            assert found.shape == expected.shape and (found == expected).all(), (seed, shape, layers)


if __name__ == '__main__':
    for seed in range(int(sys.argv[1])):
        check(seed)
    print(METHOD.name)
