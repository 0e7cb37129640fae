"""The shipped video networks in our engine, beside the well-kept runtimes that could run them instead."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime import quantization

from benchmarks import datasets
from benchmarks.report import OURS, Table, timed
from benchmarks.timing import RUNS, on_one_core
from face_rw.image.sampling import standardise
from face_rw.nn.network import NOT_BEGUN, model_file, read_nodes, run_all, shipped

_PEERS = 'ONNX Runtime, 8 bits', 'OpenVINO, 8 bits', 'ONNX Runtime, floats', "OpenCV's `dnn`, floats"
# A runtime's first output must follow ours so closely, or it would be running another network.
_LEAST_CORRELATION = 0.98


def _as_onnx(name: str) -> onnx.ModelProto:
    """Return a quick network with its stored weights as floats. It takes (1, 3, side, side) standardised levels."""
    arrays = {key.removeprefix(f'{name}.'): value for key, value in model_file('quick').items()}
    layers, nodes, constants, outputs = read_nodes(model_file('quick'), name), [], [], []

    def step(kind: str, source: str, *given: np.ndarray | str, **attributes: object) -> str:
        names = [each if isinstance(each, str) else f'c{len(nodes)}_{k}' for k, each in enumerate(given)]
        constants.extend(numpy_helper.from_array(np.float32(v), n) for v, n in zip(given, names) if v is not n)
        nodes.append(helper.make_node(kind, [source, *names], [f't{len(nodes)}'], **attributes))
        return nodes[-1].output[0]

    # Each tensor's name, and by channel our bytes to one of its units, chosen so that an added tensor needs no scale.
    tensors, units = ['input'], [np.full(3, arrays['gain'])]
    for i, node in enumerate(layers):
        layer, (scale, bias, added_scale) = node.layer, arrays[f'factors{i}']
        # The engine's half a byte, for rounding, is taken out again.
        bias = bias - 0.5 * layer.relu
        unit = np.ones_like(scale) if node.add is None else added_scale * units[node.add]
        for later in (k for k, other in enumerate(layers) if other.layer.kind == 'upsample' and other.source == i + 1):
            unit = arrays[f'factors{later}'][2] * units[layers[later].add] / arrays[f'factors{later}'][0]
        if layer.kind == 'upsample':
            modes = {'mode': 'nearest', 'coordinate_transformation_mode': 'asymmetric', 'nearest_mode': 'floor'}
            y = step('Resize', tensors[node.source], np.zeros(0), np.array([1, 1, 2, 2]), **modes)
        else:
            weights = arrays[f'weight{i}'] * scale
            bias = bias + weights.sum((0, 1, 2)) * arrays['zero'] * (i == 0)
            weights = (weights * units[node.source][:, None] / unit).transpose(3, 2, 0, 1)
            if layer.kind == 'dense':
                y = step(
                    'Gemm', step('Flatten', tensors[node.source]), weights.reshape(len(bias), -1), bias / unit, transB=1
                )
            else:
                sizes = {'kernel_shape': node.extent, 'strides': [layer.stride] * 2, 'pads': [layer.pad] * 4}
                y = step('Conv', tensors[node.source], weights, bias / unit, **sizes)
        y = y if node.add is None else step('Add', y, tensors[node.add])
        tensors.append(step('Relu', y) if layer.relu else y)
        units.append(unit)
        if not layer.relu:
            shape = [1, layer.channels, *(() if layer.kind == 'dense' else node.writes[:2])]
            outputs.append(helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, shape))
    given = helper.make_tensor_value_info('input', onnx.TensorProto.FLOAT, [1, 3, *layers[0].reads[:2]])
    graph = helper.make_graph(nodes, name, [given], outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid('', 13)], ir_version=8)


def _peers(name: str, inputs: list[np.ndarray], folder: Path) -> list[Callable[[np.ndarray], np.ndarray]]:
    """Return each of ``_PEERS`` as a function from an input to the first output. All the outputs are computed."""
    import openvino

    model, floats, whole = _as_onnx(name), str(folder / 'floats.onnx'), str(folder / 'whole.onnx')
    onnx.save(model, floats)
    feeds = iter({'input': x} for x in inputs)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantization.quantize_static(
        floats, whole, reader, per_channel=True, activation_type=quantization.QuantType.QUInt8, reduce_range=True
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    in_bytes, in_floats = (onnxruntime.InferenceSession(path, options) for path in (whole, floats))
    request = (
        openvino.Core()
        .compile_model(whole, 'CPU', {'INFERENCE_NUM_THREADS': 1, 'INFERENCE_PRECISION_HINT': 'f32'})
        .create_infer_request()
    )
    dnn, outputs = cv2.dnn.readNetFromONNX(floats), [output.name for output in model.graph.output]
    return [
        lambda x: in_bytes.run(None, {'input': x})[0],
        lambda x: request.infer(x, share_inputs=True, share_outputs=True)[0],
        lambda x: in_floats.run(None, {'input': x})[0],
        lambda x: (dnn.setInput(x), dnn.forward(outputs))[1][0],
    ]


def network_times(data: Path) -> dict[str, list[float]]:
    """Return for each network our microseconds, and those of ``_PEERS``."""
    # The quantiser's advice to simplify the graph first does not apply to so plain a one.
    logging.disable(logging.WARNING)
    onnxruntime.disable_telemetry_events()
    frames, found = [clip[0][100:400, 150:450] for clip in datasets.grid_clips(data)], {}
    for name in ('face', 'eye'):
        network, side = shipped('quick', name), model_file('quick')[f'{name}.input'][0]
        ours = [standardise(cv2.resize(frame, (side, side), interpolation=cv2.INTER_AREA)) for frame in frames]
        theirs = [x.transpose(2, 0, 1)[None].copy() for x in ours]
        with tempfile.TemporaryDirectory() as folder:
            peers = _peers(name, theirs, Path(folder))
        for peer, label in zip(peers, _PEERS):
            if (
                not np.corrcoef(peer(theirs[0]).ravel(), run_all(network, ours[0], NOT_BEGUN)[0].ravel())[0, 1]
                > _LEAST_CORRELATION
            ):
                raise RuntimeError(f"{label} does not give the {name} network's outputs")
        contenders = [(lambda x, own=network: run_all(own, x, NOT_BEGUN), ours), *((peer, theirs) for peer in peers)]
        runs = [[np.median(timed(run, inputs * 5)[:, 0]) for run, inputs in contenders] for _ in range(RUNS)]
        found[name] = (1000 * np.min(runs, 0)).tolist()
    return found


def engines(data: Path) -> Iterator[Table]:
    """Our engine beside other runtimes."""
    table = Table(
        'Other runtimes',
        f"""Median microseconds for one run of a video network on one core, called from Python, the best of {RUNS} runs.
        The runtimes get the shipped weights as an ONNX graph, which ONNX Runtime's own tool turns into 8 bits.""",
        ['Network', OURS, *_PEERS],
    )
    for heading, networks in on_one_core(network_times, data).items():
        for name, times in networks.items():
            table.compare(f'The {name}' + f', {heading}' * (heading != 'Native'), times, '≤', 0)
    yield table
