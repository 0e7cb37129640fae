name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      # Each node takes 64 MiB of shared memory, which is all that a container has by default.
      options: --shm-size=2g
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git procps python3-pip python3-venv
      - uses: actions/checkout@v5
      # The checkout belongs to the runner's user, and the container runs as root.
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
