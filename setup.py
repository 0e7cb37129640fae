"""Builds with colcon (ament_python) and installs with pip."""

import sys
from glob import glob

from setuptools import find_packages, setup

_NODES = 'image_landmarks', 'depth_landmarks', 'shape_features', 'face_nodes', 'video_source'
# face_rw.jit uses numba's internals, so a release of numba is admitted once it has been tested.
_NUMBA = 'numba>=0.55,<0.69'
# OpenCV 4.13 to 5.0 cannot read interlaced video.
_REQUIREMENTS = [
    'numpy>=1.21',
    'scipy>=1.8',
    _NUMBA,
    'opencv-python-headless>=4.5,!=4.13.*,!=4.14.*,!=5.0.*',
    'pillow',
    'pyyaml',
    'tqdm',
]
# colcon runs these commands, while pip reads the requirements through others. The scripts that they write make
# pkg_resources look every requirement up at each start, which fails for apt's OpenCV, as it has no metadata.
# There, package.xml and rosdep provide the dependencies.
_FROM_COLCON = not {'install', 'develop'}.isdisjoint(sys.argv)

setup(
    name='face_rw',
    version='0.3.0',
    description='Face parts from images, 3D landmarks from depth, and Procrustes shape features, for ROS 2',
    license='Apache-2.0',
    python_requires='>=3.10',
    packages=find_packages(include=['face_rw', 'face_rw.*']),
    package_data={'face_rw': ['models/*.npz', 'models/README.md', 'py.typed', 'report/*.css', 'ros/config/*.xml']},
    data_files=[
        ('share/ament_index/resource_index/packages', ['resource/face_rw']),
        ('share/face_rw', ['package.xml']),
        ('share/face_rw/launch', glob('launch/*.py')),
        ('share/face_rw/config', glob('config/*')),
    ],
    install_requires=[] if _FROM_COLCON else _REQUIREMENTS,
    extras_require={
        'files': ['pypcd4', 'rosbags>=0.10.10', 'lz4', 'backports.zstd; python_version < "3.14"'],
        'demo': ['matplotlib', 'scikit-video'],
        'test': ['pytest', 'scikit-image', 'scikit-video', 'trimesh>=4'],
    },
    entry_points={
        'console_scripts': [
            *(f'{name} = face_rw.ros.{name}:main' for name in _NODES),
            'face-rw = face_rw.cli.__main__:main',
        ]
    },
    zip_safe=False,
)
