"""One end of the radio link, the same on board and on the ground."""
