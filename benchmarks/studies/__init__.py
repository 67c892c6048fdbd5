"""The experiments of McGregor (2020) and of the poster on Bayes by Backprop and DVI, run again."""
