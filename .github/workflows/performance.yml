name: Performance

on:
  pull_request:
  merge_group:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1] # Count further to use more runners.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          # A queue that rebases can put many commits on top of its base.
          fetch-depth: ${{ github.event_name == 'merge_group' && 250 || 2 }}
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          install: uv pip install -c constraints.txt -e .
          python-version: "3.11"
          working-directory: .
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}

  gpu:
    # Never a fork's code, and so never a merge queue, which may hold some.
    if: vars.PERFSUITE_GPU_RUNNER != '' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ${{ vars.PERFSUITE_GPU_RUNNER }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 2
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          install: uv pip install -c constraints.txt -e '.[gpu]'
          python-version: "3.11"
          working-directory: .
          device: gpu
          budget: 60m

  # The check to require. It always runs, because GitHub counts a skipped job as a success.
  performance:
    needs: [cpu, gpu]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          step: report
          cpu-job: ${{ needs.cpu.result }}
          gpu-job: ${{ needs.gpu.result }}
