"""Generates the tf2_msgs and hri_msgs types that the tests need, into the venv of ROS wheels that runs it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

HERE, SITE = Path(__file__).parent, Path(sysconfig.get_path('purelib'))
MANIFEST = """<package format="3"><name>{}</name><version>0.0.0</version><description>For tests.</description>
<maintainer email="none@example.invalid">none</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group></package>"""


def mend_include_folders():
    """The wheels' CMake files name the include folders of the machine that built them."""
    for path in Path(sys.prefix, 'share').glob('*/cmake/*generator_pyExport.cmake'):
        text = re.sub(r'/[^";]*/numpy/_?core/include', np.get_include(), path.read_text())
        path.write_text(re.sub(r'/[^";]*/include/python3[^";]*', sysconfig.get_path('include'), text))


def build(name):
    with tempfile.TemporaryDirectory() as folder:
        source = shutil.copytree(HERE / name, Path(folder, name))
        shutil.copy(HERE / 'CMakeLists.txt', source)
        (source / 'package.xml').write_text(MANIFEST.format(name))
        environment = {**os.environ, 'AMENT_PREFIX_PATH': sys.prefix, 'PATH': f'{sys.prefix}/bin:{os.environ["PATH"]}'}
        options = {
            'NAME': name,
            'CMAKE_PREFIX_PATH': sys.prefix,
            'CMAKE_INSTALL_PREFIX': sys.prefix,
            'BUILD_TESTING': 'OFF',
            'Python3_EXECUTABLE': sys.executable,
            'PYTHON_INSTALL_DIR': SITE.relative_to(sys.prefix),
        }
        for arguments in (
            ['-S', source, '-B', f'{folder}/build', *(f'-D{key}={value}' for key, value in options.items())],
            ['--build', f'{folder}/build', '--target', 'install', '--parallel', '2'],
        ):
            done = subprocess.run(['cmake', *arguments], env=environment, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f'Cannot generate {name}:\n{done.stdout[-2000:]}{done.stderr[-4000:]}')


if __name__ == '__main__':
    if sys.prefix == sys.base_prefix or not Path(sys.prefix, 'share', 'std_msgs').is_dir():
        sys.exit('Run this with the Python of a venv that holds the ROS wheels.')
    mend_include_folders()
    for package in ('tf2_msgs', 'hri_msgs'):
        build(package)
