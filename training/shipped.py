"""Loads the package's 8-bit networks into PyTorch, so that training can go on from them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import nn

from face_rw.nn.network import MODELS, model_file, read_nodes
from training.architectures import image_networks
from training.networks import Network

# The value that a full byte stands for, wherever that is free to choose. Trained layers reach about this.
_FULL_BYTE = 4.0


def _units(arrays: Mapping[str, np.ndarray], name: str, network: Network) -> list[np.ndarray]:
    """Return what one step of each tensor's bytes is worth, by channel.

    The file does not say. Any choice gives the same outputs, as long as added and repeated tensors keep their worth.
    """
    units = [np.full(network.input_shape[2], 1 / arrays[f'{name}.gain'])]
    for i, node in enumerate(network.nodes):
        scale, _, added = arrays[f'{name}.factors{i}'].astype(float)
        if not node.layer.relu:
            units.append(np.ones(node.writes[2]))
        elif node.add is not None:
            units.append(units[node.add] / added)
        else:
            units.append(np.full(node.writes[2], _FULL_BYTE / 255))
        if node.layer.kind == 'upsample':
            units[node.source] = scale * units[-1]
    return units


def load_weights(network: Network, arrays: Mapping[str, np.ndarray], name: str) -> None:
    """Give a network the weights of the one of this name in a model file, whose layers must be the same."""
    if read_nodes(arrays, name) != network.nodes:
        raise ValueError(f"the file's network {name!r} has other layers than the one to be trained")
    units = _units(arrays, name, network)
    for i, node in enumerate(network.nodes):
        if node.layer.kind == 'upsample':
            continue
        scale, bias, _ = arrays[f'{name}.factors{i}'].astype(float)
        weight = arrays[f'{name}.weight{i}'] * scale
        if i == 0:
            bias += weight.sum((0, 1, 2)) * arrays[f'{name}.zero']
        if node.layer.relu:
            # The file adds a half, because the engine rounds down.
            bias -= 0.5
        network.set_plain_weights(i, weight * units[i + 1] / units[node.source][:, None], bias * units[i + 1])


def load_shipped(network: Network, file: str, name: str) -> Network:
    """Give a network the weights that the package ships, and return it."""
    with np.load(MODELS / f'{file}.npz') as arrays:
        load_weights(network, arrays, name)
    return network


def _file_and_name(key: str) -> tuple[str, str]:
    file, _, name = key.rpartition('_')
    return file or 'detector', name


def load_image_networks(networks: nn.ModuleDict) -> nn.ModuleDict:
    """Give ``architectures.image_networks`` the weights that the package ships, and return them."""
    for key, network in networks.items():
        load_shipped(network, *_file_and_name(key))
    return networks


def written_image_networks() -> nn.ModuleDict:
    """Return the image networks with the weights that an earlier stage wrote into the job's models."""
    networks = image_networks()
    for key, network in networks.items():
        file, name = _file_and_name(key)
        load_weights(network, model_file(file), name)
    return networks
