/* Storage in a file, for systems that have files. The core itself does not need this. */
#ifndef ORBAYES_POSIX_H
#define ORBAYES_POSIX_H

#include "orbayes.h"

typedef struct {
    int descriptor;
    uint64_t start; /* where the storage begins in the file */
    int error;      /* errno of a failure, or 0 */
} orb_file;

/* `file` must outlive the storage. Threads may share it: no call moves the file's position. */
orb_storage orb_file_storage(orb_file *file, uint64_t size);

#endif
