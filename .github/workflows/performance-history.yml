name: Performance history

on:
  push:
    branches: ["main"]
  workflow_dispatch:

permissions: {}

# A run that waits may be replaced by a later one, which then measures its commits too.
concurrency:
  group: ${{ github.workflow }}

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 350
    permissions:
      contents: read
    outputs:
      # A run that is repeated keeps its earlier artifacts, and Pages refuses two of one name.
      page: github-pages-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          step: history
          since: "966ec449477cfe4e18c221e4b13815aed55cedc0" # The reference. Changing it starts a new series.
          install: "uv pip install -c constraints.txt -e ."
          python-version: "3.11"
          working-directory: "."
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: github-pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/perfsuite-out/page

  # This job installs and runs nothing of the project's.
  record:
    needs: measure
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write # To push refs/notes/perfsuite.
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/perfsuite # zizmor: ignore[self-repository]
        with:
          step: record

  # It replaces the repository's GitHub Pages site, and so waits for the variable to be set.
  publish:
    needs: measure
    if: vars.PERFSUITE_PAGES == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      id-token: write # To prove where the deployment comes from.
      pages: write # The page.
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
        with:
          artifact_name: ${{ needs.measure.outputs.page }}
