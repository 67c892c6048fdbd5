#define _FILE_OFFSET_BITS 64
#define _POSIX_C_SOURCE 200809L

#include <errno.h>
#include <unistd.h>

#include "orbayes_posix.h"

/* Reads into `destination`, or if that is null writes `source`. */
static bool transfer(orb_file *file, uint64_t offset, uint8_t *destination, const uint8_t *source,
                     size_t size) {
    for (size_t done = 0; done < size;) {
        off_t place = (off_t)(file->start + offset + done);
        ssize_t moved = destination ? pread(file->descriptor, destination + done, size - done, place)
                                    : pwrite(file->descriptor, source + done, size - done, place);
        if (moved > 0) {
            done += (size_t)moved;
        } else if (moved == 0 || errno != EINTR) {
            file->error = moved == 0 ? EIO : errno;
            return false;
        }
    }
    return true;
}

static bool read_file(void *file, uint64_t offset, void *destination, size_t size) {
    return transfer(file, offset, destination, NULL, size);
}

static bool write_file(void *file, uint64_t offset, const void *source, size_t size) {
    return transfer(file, offset, NULL, source, size);
}

orb_storage orb_file_storage(orb_file *file, uint64_t size) {
    return (orb_storage){.size = size, .context = file, .read = read_file, .write = write_file};
}
