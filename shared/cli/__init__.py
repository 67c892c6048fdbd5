"""What every Orbayes command has in common: options, output, errors and exit status."""
