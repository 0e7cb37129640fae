"""Compiled kernels on disk, and the first start. Most tests use a copy of ``jit`` beside one small kernel."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from face_rw import warm_up
from face_rw.cli.compile import readers
from face_rw.jit import compiler, sources, startup
from face_rw.nn import engine

KERNEL = """
import os, sys, time
from face_rw import jit
from face_rw.jit import startup
from face_rw.numbers import (
    GAIN,
)

@jit.kernel
def scaled(x):
    return GAIN * x

def warm_up():
    if 'STALL' in os.environ and sys.argv[0].endswith('startup.py'):
        print(os.getpid(), flush=True)
        time.sleep(100)
    return scaled(1)

def here():
    with startup.announcing(print):
        print(scaled(21), scaled(0.5))

def apart():
    print(startup.prepare([warm_up], print), sum(scaled.stats.cache_hits.values()))
"""
COMPILED = f'{startup.MESSAGE}\n'


class Copy:
    """The small package, and processes that use it."""

    def __init__(self, folder):
        self.folder, self.package = folder, folder / 'face_rw'
        shutil.copytree(Path(startup.__file__).parent, self.package / 'jit', ignore=shutil.ignore_patterns('__py*'))
        for name, text in {'__init__': '', 'small': KERNEL, 'numbers': 'GAIN = 2'}.items():
            (self.package / f'{name}.py').write_text(text)

    def start(self, function, **settings):
        """Start a function of the small module."""
        environment = {key: value for key, value in os.environ.items() if key != 'NUMBA_CACHE_DIR'}
        environment |= {'XDG_CACHE_HOME': f'{self.folder}/home', 'PYTHONDONTWRITEBYTECODE': '1', **settings}
        command = [sys.executable, '-c', f'from face_rw import small; small.{function}()']
        return subprocess.Popen(command, cwd=self.folder, env=environment, stdout=subprocess.PIPE, text=True)

    def says(self, function='here', **settings):
        """What a function of the small module prints."""
        return self.start(function, **settings).communicate()[0]

    def kernels(self, under=''):
        """The files of compiled kernels."""
        return sorted((self.folder / under).rglob('*.kernel'))


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_only_the_first_start_compiles_and_says_so_once(copy):
    assert copy.says() == COMPILED + '42 1.0\n'
    assert copy.says() == '42 1.0\n'


def test_damaged_files_are_compiled_again(copy):
    copy.says()
    emptied, holed = copy.kernels()
    data = holed.read_bytes()
    emptied.write_bytes(b'')
    holed.write_bytes(data[:600] + bytes(512) + data[1112:])
    assert copy.says() == COMPILED + '42 1.0\n'
    assert copy.says() == '42 1.0\n'


def test_a_change_in_an_imported_file_is_compiled_and_the_old_files_go(copy):
    copy.says()
    old = copy.kernels()
    (copy.package / 'numbers.py').write_text('GAIN = 3')
    assert copy.says() == COMPILED + '63 1.5\n'
    assert len(copy.kernels()) == 2 and not any(file.exists() for file in old)


def test_another_processor_gets_its_own_files_until_they_are_old(copy):
    copy.says(NUMBA_CPU_NAME='generic', NUMBA_CPU_FEATURES='')
    recent, old = copy.kernels()
    os.utime(old, (0, 0))
    assert copy.says(NUMBA_CPU_NAME='generic', NUMBA_CPU_FEATURES='+aes') == COMPILED + '42 1.0\n'
    assert recent.exists() and not old.exists()


def test_a_folder_that_cannot_be_written_is_passed_over(copy):
    (copy.package / '__pycache__').write_text('')
    assert copy.says() == COMPILED + '42 1.0\n' and len(copy.kernels('home')) == 2
    assert copy.says() == '42 1.0\n'


def test_a_child_compiles_and_the_parent_only_loads(copy):
    assert copy.says('apart') == COMPILED + 'True 1\n'
    assert copy.says('apart') == 'False 1\n'


def test_the_child_ends_with_its_parent(copy):
    with copy.start('apart', STALL='1', PYTHONUNBUFFERED='1') as parent:
        assert parent.stdout.readline() == COMPILED and int(parent.stdout.readline()) != parent.pid
        parent.kill()
        # The child holds the pipe open for as long as it lives.
        assert parent.communicate(timeout=50)[0] == ''


@pytest.mark.parametrize(
    'line',
    [
        'from p.q.far import X',
        'from p.q import (\n    other,  # (why)\n    far,\n)',
        'from p.q import other, \\\n    far as near',
        'import os, p.q.far as near',
        'from p.q import X',
        'def f():\n    from .q.far import X',
        'from . import q',
    ],
)
def test_every_form_of_import_counts_in_the_checksum(line, tmp_path, monkeypatch):
    def checksum(far, unused):
        root = tmp_path / f'{far}{unused}'
        (root / 'p/q').mkdir(parents=True)
        package = 'from p.q.far import X' if 'far' not in line else ''
        for name, text in {'a': line, 'q/__init__': package, 'q/far': f'X = {far}', 'b': f'Y = {unused}'}.items():
            (root / f'p/{name}.py').write_text(text)
        monkeypatch.setattr(sources, 'ROOT', root)
        return sources.checksum(root / 'p/a.py')

    assert checksum(1, 1) == checksum(1, 2) != checksum(2, 1)


def test_no_kernel_is_given_a_type_that_old_numba_would_leak(monkeypatch):
    """See ``jit.kernel``."""
    from numba._dispatcher import compute_fingerprint

    jobs, sizes = (*warm_up.EVERYTHING, readers), {}

    def spy(compiled, *arguments):
        sizes[compiled.__name__] = max(len(compute_fingerprint(each)) for each in arguments)
        return compiled(*arguments)

    for job in jobs:
        job()
    for module in [module for name, module in sys.modules.items() if name.startswith('face_rw.')]:
        for name, value in list(vars(module).items()):
            if isinstance(value, compiler._Kernel) and value.signatures and value is not engine.evaluate:
                monkeypatch.setattr(module, name, partial(spy, value))
    for job in jobs:
        job()
    assert len(sizes) > 40 and not {name: size for name, size in sizes.items() if size > 40}


AFTER_WARMING_UP = """
import gc, sys
import cv2, face_rw
from face_rw import warm_up
from face_rw.jit.compiler import _Kernel
from face_rw.shape.describer import WEBCAM

def ready():
    return {(each.__name__, len(each.signatures)) for each in gc.get_objects() if isinstance(each, _Kernel)}

for job in warm_up.EVERYTHING:
    job()
before, video, pipeline = ready(), cv2.VideoCapture(sys.argv[1]), face_rw.Pipeline()
for k in range(60):
    frame = cv2.resize(video.read()[1], (352, 288))
    (person,) = pipeline.process(frame, k / 30, WEBCAM if k > 9 else None)
    person.mesh, person.landmarks_3d, face_rw.label_image([person.face], frame.shape)
print(sorted(ready() - before))
"""


def test_a_real_clip_needs_no_kernel_that_the_warm_up_left_out(clip_path):
    """One that compiled in mid-stream would stall the frames for so long that every face lost its id."""
    command = [sys.executable, '-c', AFTER_WARMING_UP, str(clip_path)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1] == '[]'
