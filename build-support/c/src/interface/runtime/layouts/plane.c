
/* One thread's copy of a rectangle of elements. The files in this folder do what those of the same
 * names in `halide-rt/src/runtime/layouts` do, which explain the methods and the constants. */

/* The strides are in bytes. */
struct Axis {
    ptrdiff_t extent, to, from;
};

static const struct Axis ONE_POINT = {1, 0, 0};

struct Plane {
    char *to;
    const char *from;
    ptrdiff_t size; /* The bytes in an element. */
    struct Axis along, across;
};

enum { SHORT_LOOP = 8, LINES_AT_ONCE = 32, PREFETCH_BYTES = 4096 };

INLINED char *destination_at(struct Plane plane, ptrdiff_t along, ptrdiff_t across) {
    return plane.to + along * plane.along.to + across * plane.across.to;
}

INLINED const char *source_at(struct Plane plane, ptrdiff_t along, ptrdiff_t across) {
    return plane.from + along * plane.along.from + across * plane.across.from;
}

#if HAS_VECTORS

/* Runs `start` over the blocks of an extent. The last is moved back to end with it. */
#define FOR_BLOCKS(start, extent, block)                                                           \
    for (ptrdiff_t next = 0, start = 0; next < (extent);                                           \
         next += (block), start = next < (extent) - (block) ? next : (extent) - (block))

/* Transposes vectors that hold `rows` rows, if that is a power of two. */
INLINED void riffle(int size, Vector *vectors, int count, int rows) {
    UNROLLED for (int round = 0; round < 5; round++) {
        if (rows >> round == 1) break;
        Vector old[VECTOR_BYTES];
        UNROLLED for (int at = 0; at < count; at++) old[at] = vectors[at];
        UNROLLED for (int at = 0; at < count / 2; at++)
            zip(size, old[at], old[at + count / 2], &vectors[2 * at], &vectors[2 * at + 1]);
    }
}

/* Transposes vectors that hold `columns` columns, if that is a power of two. */
INLINED void unriffle(int size, Vector *vectors, int count, int columns) {
    UNROLLED for (int round = 0; round < 5; round++) {
        if (columns >> round == 1) break;
        Vector old[VECTOR_BYTES];
        UNROLLED for (int at = 0; at < count; at++) old[at] = vectors[at];
        UNROLLED for (int at = 0; at < count / 2; at++)
            unzip(size, old[2 * at], old[2 * at + 1], &vectors[at], &vectors[at + count / 2]);
    }
}

INLINED void reverse_vector(int size, char *to, const char *end, ptrdiff_t done) {
    store_vector(to + done, reversed(size, load_vector(end - done - VECTOR_BYTES)));
}

INLINED void reverse_rows(struct Plane plane, int size) {
    ptrdiff_t bytes = plane.along.extent * size, rows = plane.across.extent;
    ptrdiff_t ahead = (PREFETCH_BYTES - 1) / bytes + 1;
    for (ptrdiff_t across = 0; across < rows; across++) {
        char *to = destination_at(plane, 0, across);
        const char *end = source_at(plane, 0, across) + size;
        const char *later = source_at(plane, 0, across + ahead < rows ? across + ahead : rows - 1);
        ptrdiff_t done = 0;
        for (; done + LINE_BYTES <= bytes; done += LINE_BYTES) {
            prefetch((uintptr_t)(later - done));
            UNROLLED for (int part = 0; part < LINE_VECTORS; part++)
                reverse_vector(size, to, end, done + part * VECTOR_BYTES);
        }
        for (; done + VECTOR_BYTES < bytes; done += VECTOR_BYTES) reverse_vector(size, to, end, done);
        if (done < bytes) reverse_vector(size, to, end, bytes - VECTOR_BYTES);
    }
}

INLINED void transpose(struct Plane plane, int size) {
    int lanes = VECTOR_BYTES / size, share = (lanes - 1) / LINE_VECTORS + 1;
    FOR_BLOCKS(across, plane.across.extent, lanes) {
        ptrdiff_t first = across / lanes % LINE_VECTORS * lanes / LINE_VECTORS;
        FOR_BLOCKS(along, plane.along.extent, lanes) {
            UNROLLED for (int row = 0; row < share; row++)
                prefetch((uintptr_t)source_at(plane, along + first + row, across) + LINE_BYTES);
            Vector block[VECTOR_BYTES];
            UNROLLED for (int row = 0; row < lanes; row++)
                block[row] = load_vector(source_at(plane, along + row, across));
            riffle(size, block, lanes, lanes);
            UNROLLED for (int row = 0; row < lanes; row++)
                store_vector(destination_at(plane, along, across + row), block[row]);
        }
    }
}

/* From planes to pixels. A block has two vectors of each channel. */
INLINED void interleave(struct Plane plane, int size, int channels) {
    int lanes = VECTOR_BYTES / size, count = 2 * channels;
    FOR_BLOCKS(pixel, plane.across.extent, 2 * lanes) {
        Vector block[VECTOR_BYTES];
        UNROLLED for (int at = 0; at < count; at++)
            block[at] = load_vector(source_at(plane, at / 2, pixel + at % 2 * lanes));
        if (channels == 3) {
            unriffle(size, block, count, 2 * lanes);
        } else {
            riffle(size, block, count, channels);
        }
        UNROLLED for (int at = 0; at < count; at++)
            store_vector(destination_at(plane, 0, pixel) + at * VECTOR_BYTES, block[at]);
    }
}

INLINED void separate(struct Plane plane, int size, int channels) {
    int lanes = VECTOR_BYTES / size, count = 2 * channels;
    FOR_BLOCKS(pixel, plane.along.extent, 2 * lanes) {
        Vector block[VECTOR_BYTES];
        UNROLLED for (int at = 0; at < count; at++)
            block[at] = load_vector(source_at(plane, pixel, 0) + at * VECTOR_BYTES);
        riffle(size, block, count, 2 * lanes);
        UNROLLED for (int at = 0; at < count; at++)
            store_vector(destination_at(plane, pixel + at % 2 * lanes, at / 2), block[at]);
    }
}

/* Says whether the plane has a shape that vectors suit, and so has been copied. */
INLINED bool copy_blocks(struct Plane plane, int size) {
    struct Axis along = plane.along, across = plane.across;
    int lanes = VECTOR_BYTES / size;
    bool to_channels = across.to == size * along.extent && across.extent >= 2 * lanes;
    bool from_channels = along.from == size * across.extent && along.extent >= 2 * lanes;
    if (along.to != size) return false;
    if (along.from == -size && along.extent >= lanes) reverse_rows(plane, size);
    else if (across.from != size) return false;
    else if (to_channels && along.extent == 2) interleave(plane, size, 2);
    else if (to_channels && along.extent == 3) interleave(plane, size, 3);
    else if (to_channels && along.extent == 4) interleave(plane, size, 4);
    else if (from_channels && across.extent == 2) separate(plane, size, 2);
    else if (from_channels && across.extent == 3) separate(plane, size, 3);
    else if (from_channels && across.extent == 4) separate(plane, size, 4);
    else if (along.extent >= lanes && across.extent >= lanes) transpose(plane, size);
    else return false;
    return true;
}

#else
#define copy_blocks(plane, size) false
#endif

static ptrdiff_t distance(ptrdiff_t stride) {
    return stride < 0 ? -stride : stride;
}

INLINED void copy_one_by_one(struct Plane plane, size_t size) {
    if (plane.along.extent < SHORT_LOOP)
        plane = (struct Plane){plane.to, plane.from, plane.size, plane.across, plane.along};
    ptrdiff_t length = plane.along.extent;
    bool is_transposed = distance(plane.across.from) < distance(plane.along.from);
    ptrdiff_t strip = is_transposed && plane.across.extent >= SHORT_LOOP ? LINES_AT_ONCE : length;
    for (ptrdiff_t first = 0; first < length; first += strip) {
        ptrdiff_t end = length - first < strip ? length : first + strip;
        for (ptrdiff_t across = 0; across < plane.across.extent; across++) {
            for (ptrdiff_t along = first; along < end; along++)
                memcpy(destination_at(plane, along, across), source_at(plane, along, across), size);
        }
    }
}

static void copy_plane(struct Plane plane) {
    if (plane.along.to == plane.size && plane.along.from == plane.size) {
        plane.size *= plane.along.extent;
        plane.along = ONE_POINT;
    }
    switch (plane.size) {
    case 1: if (!copy_blocks(plane, 1)) copy_one_by_one(plane, 1); break;
    case 2: if (!copy_blocks(plane, 2)) copy_one_by_one(plane, 2); break;
    case 4: if (!copy_blocks(plane, 4)) copy_one_by_one(plane, 4); break;
    case 8: if (!copy_blocks(plane, 8)) copy_one_by_one(plane, 8); break;
    case 3: copy_one_by_one(plane, 3); break;
    case 6: copy_one_by_one(plane, 6); break;
    case 12: copy_one_by_one(plane, 12); break;
    case 16: copy_one_by_one(plane, 16); break;
    default: copy_one_by_one(plane, (size_t)plane.size);
    }
}
