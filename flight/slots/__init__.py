"""The satellite image: model slots, boot records, trials and repair."""
