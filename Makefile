# Each target sets up what it needs: a venv with ROS 2 wheels, or, where a ROS is sourced, one on top of that ROS.
PYTHON ?= python3
VENV ?= .venv$(if $(ROS_DISTRO),-$(ROS_DISTRO))
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
ifdef ROS_DISTRO
# apt's OpenCV and cv_bridge work only with apt's numpy, so pip must not put another over it.
STACK = $(shell $(PYTHON) -c "import numpy; print('numpy==' + numpy.__version__)")
else
STACK = -r requirements/ros-wheels.txt
endif

.PHONY: demo test soak lint docs benchmark

demo: $(VENV)/.ready
	$(VENV)/bin/face-rw demo $(ARGS)

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest $(ARGS)

soak: $(VENV)/.test
	FACE_RW_SOAK=1 $(VENV)/bin/python -m pytest test/test_endurance.py

lint: $(VENV)/.ready
	$(PIP) ruff==0.17.8 mypy==2.5.0
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/.ready
	$(PIP) pdoc==16.0.0
	$(VENV)/bin/pdoc --docformat numpy --no-show-source --output-directory build/api face_rw face_rw.shape face_rw.fusion face_rw.ros

benchmark: $(VENV)/.test
	$(PIP) -r requirements/peers.txt
	$(PIP) --no-deps openvino
	$(VENV)/bin/python -m benchmarks --data $(or $(DATA),$(error give the data folder as DATA=...)) $(if $(AVX2),--avx2 $(AVX2)) $(or $(ARGS),--write)

$(VENV)/.ready: setup.py requirements/ros-wheels.txt
	$(PYTHON) -m venv $(if $(ROS_DISTRO),--system-site-packages) $(VENV)
	$(PIP) $(STACK) -e '.[demo]'
	touch $@

$(VENV)/.test: $(VENV)/.ready requirements/message-generators.txt $(wildcard test/interfaces/*/msg/*)
	$(PIP) $(STACK) -e '.[files,test]'
ifndef ROS_DISTRO
	$(PIP) -r requirements/message-generators.txt
	$(VENV)/bin/python test/interfaces/build.py || echo 'The TF and ROS4HRI tests will skip: generating their messages needs a C++ compiler.'
endif
	touch $@
