/* Reading pixels from a stored capture. */
#include "pipeline.h"

orb_status orb_check_layout(const orb_capture *capture) {
    size_t size = orb_sample_bytes(capture->encoding.sample);
    if (!size || capture->height < 1 || capture->height > ORB_MAX_HEIGHT || capture->width < 1 ||
        capture->width > ORB_MAX_WIDTH || capture->first_row > ORB_MAX_HEIGHT ||
        capture->first_column > ORB_MAX_HEIGHT)
        return ORB_BAD_CAPTURE;
    if (capture->bands < 1 || capture->bands > ORB_MAX_BANDS) return ORB_WRONG_BANDS;
    if (!storage_holds(&capture->storage, capture->offset, size)) return ORB_TRUNCATED;
    uint64_t room = capture->storage.size - capture->offset - size;
    const uint64_t strides[] = {capture->row_stride, capture->pixel_stride, capture->band_stride};
    const uint32_t steps[] = {capture->height - 1, capture->width - 1, capture->bands - 1};
    for (size_t axis = 0; axis < 3; axis++) {
        if (steps[axis] && strides[axis] > room / steps[axis]) return ORB_TRUNCATED;
        room -= strides[axis] * steps[axis];
    }
    return ORB_OK;
}

orb_status orb_check_capture(const orb_model *model, const orb_options *options, const orb_capture *capture) {
    uint32_t bands = options->correction ? options->correction->capture_bands : model->bands;
    orb_status status = orb_check_layout(capture);
    return status != ORB_BAD_CAPTURE && capture->bands != bands ? ORB_WRONG_BANDS : status;
}

uint64_t orb_fetch_bytes(const orb_capture *capture, uint32_t count) {
    return capture->storage.memory
               ? 0
               : (uint64_t)count * capture->bands * orb_sample_bytes(capture->encoding.sample);
}

orb_pixels orb_fetch_pixels(const orb_capture *capture, uint32_t row, uint32_t column, uint32_t count,
                            uint8_t *buffer) {
    const orb_storage *storage = &capture->storage;
    uint64_t start = capture->offset + row * capture->row_stride + column * capture->pixel_stride;
    if (storage->memory)
        return (orb_pixels){storage->memory + start, (size_t)capture->pixel_stride,
                            (size_t)capture->band_stride};

    size_t size = orb_sample_bytes(capture->encoding.sample);
    size_t pixel_bytes = capture->bands * size, band_bytes = count * size;
    bool by_pixel = capture->band_stride == size && capture->pixel_stride == pixel_bytes;
    bool read = true;
    if (by_pixel || (capture->pixel_stride == size && capture->band_stride == band_bytes)) {
        read = storage_read(storage, start, buffer, count * pixel_bytes);
    } else {
        size_t run = capture->pixel_stride == size ? count : 1;
        for (size_t band = 0; band < capture->bands; band++)
            for (size_t x = 0; read && x < count; x += run)
                read = storage_read(storage, start + band * capture->band_stride + x * capture->pixel_stride,
                                    buffer + band * band_bytes + x * size, run * size);
    }
    return (orb_pixels){read ? buffer : NULL, by_pixel ? pixel_bytes : size, by_pixel ? size : band_bytes};
}
