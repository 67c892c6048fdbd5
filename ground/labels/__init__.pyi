from .label_file import Labels as Labels
from .masks import apply_mask as apply_mask
from .opening import open_labels as open_labels
