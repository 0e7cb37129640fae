"""The rig that the demo and the tests run on."""

import os
import sys

import pytest

pytest.importorskip('rclpy')

from face_rw.ros import rig as rigs

# No registry has Zenoh's middleware, so this stands in for its router: it listens where it is told to.
ROUTER = f"""#!{sys.executable}
import json, os, signal, socket
key, _, endpoints = os.environ['ZENOH_CONFIG_OVERRIDE'].partition('=')
host, port = json.loads(endpoints)[0].removeprefix('tcp/').split(':')
print(key, host, port, flush=True)
server = socket.create_server((host, int(port)))
signal.pause()
"""


def test_a_condition_that_has_held_once_ends_the_wait(rig):
    answers = iter([False, True, False, False])
    rig.wait(lambda: next(answers), 'one moment', 5)
    with pytest.raises(TimeoutError, match='never'):
        rig.wait(lambda: False, 'never', 0.1)


def test_rigs_side_by_side_never_share_a_domain(monkeypatch):
    monkeypatch.setattr(rigs, '_DOMAINS', range(100, 102))
    before = dict(os.environ)
    with rigs.Rig():
        first = os.environ['ROS_DOMAIN_ID']
        with rigs.Rig():
            assert os.environ['ROS_DOMAIN_ID'] != first
    assert dict(os.environ) == before


def test_zenoh_gets_a_router_on_the_loopback(monkeypatch, tmp_path):
    for path in ('share/ament_index/resource_index/packages/rmw_zenoh_cpp', 'lib/rmw_zenoh_cpp/rmw_zenohd'):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(ROUTER)
        (tmp_path / path).chmod(0o755)
    monkeypatch.setenv('AMENT_PREFIX_PATH', str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(rigs, 'get_rmw_implementation_identifier', lambda: 'rmw_zenoh_cpp')
    with rigs.Rig() as rig:
        (router,) = rig._processes
        key, host, port = router.log.split()
        assert (key, host) == ('listen/endpoints', '127.0.0.1') and router.poll() is None
        assert os.environ['ZENOH_CONFIG_OVERRIDE'] == f'connect/endpoints=["tcp/127.0.0.1:{port}"]'
    assert router.poll() is not None
