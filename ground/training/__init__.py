"""From a training set to a run folder."""
