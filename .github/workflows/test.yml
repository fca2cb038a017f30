name: Test

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26.x" # go.mod would select exactly 1.26.0, which is too old for nfpm
          check-latest: true
      - name: Set up Python, for the shim's tests
        uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: go vet -tags nomsgpack ./...
      - name: Test, on Linux with the race detector
        run: go test -tags nomsgpack -count=1 -timeout 30m ${{ runner.os == 'Linux' && '-race' || '' }} ./...
        env:
          GAIAD_TEST_RUN_KEY: "1" # the runner's account is thrown away

  real:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26.x"
          check-latest: true
      - uses: mamba-org/setup-micromamba@v2
      - name: Install llama-server, uv and Ollama, which needs a folder of its own
        run: |
          micromamba create -qy -p "$RUNNER_TEMP/llama" -c conda-forge 'llama.cpp=9222=cpu*' uv
          micromamba create -qy -p "$RUNNER_TEMP/ollama" -c conda-forge 'ollama=0.24.0=cpu*'
          printf '%s\n' "$RUNNER_TEMP/llama/bin" "$RUNNER_TEMP/ollama/bin" >>"$GITHUB_PATH"
      - name: Allow the tests their network namespaces
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test-real

  packages:
    needs: [test, real]
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26.x" # go.mod would select exactly 1.26.0, which is too old for nfpm
          check-latest: true
      - run: make dist
        env:
          GAIAD_VERSION: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
      - name: Install the .deb and run it
        working-directory: dist
        run: |
          sha256sum --check SHA256SUMS
          sudo dpkg --install gaiad_*_linux_amd64.deb
          gaiad start-agent assistant
          gaiad status
          gaiad stop
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
          if-no-files-found: error
