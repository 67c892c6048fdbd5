"""Labels in any form, placed on any scene's grid."""

from orbayes.ground.data.labels.opening import Labels, open_labels, open_mask

__all__ = ["Labels", "open_labels", "open_mask"]
