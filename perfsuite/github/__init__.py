"""The steps of the composite action, and writing the workflows that use it."""
