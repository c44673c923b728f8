name: Performance comment

# A fork's token cannot comment. This runs only the default branch's code, and distrusts the artifact.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [Performance]
    types: [completed]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request' && github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      actions: read # The other run's artifact.
      contents: read
      pull-requests: write # The comment.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          step: comment
