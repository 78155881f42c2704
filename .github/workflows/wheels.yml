name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os:
          - ubuntu-24.04
          - ubuntu-24.04-arm
          - macos-15-intel
          - macos-15
          - windows-2025
          - windows-11-arm
        # A wheel for each version: the extension reads strings in place, which abi3 cannot.
        python: ["3.10", "3.11", "3.12", "3.13", "3.14"]
        exclude:
          # CPython has no such build.
          - { os: windows-11-arm, python: "3.10" }
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          manylinux: "2_28"
          args: >-
            --release --out dist
            --interpreter ${{ runner.os == 'Linux' && matrix.python || 'python' }}
      - name: Install the wheel and run it
        run: |
          python -m pip install dist/*.whl
          python scripts/smoke.py
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
