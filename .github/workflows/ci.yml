name: CI
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: tools
          create-args: --channel conda-forge seaweedfs shellcheck
      - run: echo "$MAMBA_ROOT_PREFIX/envs/tools/bin" >> "$GITHUB_PATH"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends texlive-latex-recommended
      - run: make install PYTHON="$pythonLocation/bin/python"
      # The checks of .ci/run. The tests on real photos are skipped, as the runner has none.
      - run: make lint check-wheel test
