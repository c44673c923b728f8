version: 2
updates:
  - package-ecosystem: pip
    directory: /
    schedule:
      interval: weekly
    cooldown:
      default-days: 7
    groups:
      # These constrain each other's versions, so they must move together.
      tensorflow:
        patterns: [tensorflow, keras, ml-dtypes, protobuf, h5py, numpy]
      others:
        patterns: ["*"]
  - package-ecosystem: github-actions
    directories: [/, /.github/actions/perfsuite]
    schedule:
      interval: weekly
    cooldown:
      default-days: 7
