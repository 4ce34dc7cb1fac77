"""The small, addable table of counts from which every figure is computed."""
