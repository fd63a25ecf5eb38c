name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # Python 3.15 and the Intel Mac run without the model's libraries.
        os: [macos-latest, ubuntu-latest]
        python: ["3.11", "3.15"]
        include:
          - { os: macos-15-intel, python: "3.13" }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: make install TORCH=cpu
      - run: make test
      - name: Start systemd for this user, who has not logged in
        if: ${{ !cancelled() && runner.os == 'Linux' }}
        run: |
          sudo loginctl enable-linger "$USER"
          sudo systemctl start "user@$(id -u).service"
          echo "XDG_RUNTIME_DIR=/run/user/$(id -u)" >> "$GITHUB_ENV"
      - name: Install the real service, capture a session, and uninstall it
        if: ${{ !cancelled() }}
        run: bash .ci/try-service

  platforms:
    name: The install resolves on every system
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: pip install packaging uv
      - run: python scripts/platforms.py >> "$GITHUB_STEP_SUMMARY"
