
/* Copies a box between two layouts, by cutting it into planes and sharing those among threads. */

enum { TASK_BYTES = 64 << 10, PARALLEL_BYTES = 256 << 10, TRANSPOSED_TILE = 256 };

struct CopyJob {
    struct Plane plane;
    /* The sides that lead from one plane to the next. */
    const struct Axis *outer;
    size_t outer_count;
    /* A task's extents, along the plane's rows and across them. */
    ptrdiff_t length, rows;
};

static void advance_plane(struct Plane *plane, struct Axis axis, ptrdiff_t steps) {
    plane->to += axis.to * steps, plane->from += axis.from * steps;
}

/* Starts at the other end of an axis, and gives the axis that leads back from there. */
static struct Axis reverse_axis(struct Plane *plane, struct Axis axis) {
    advance_plane(plane, axis, axis.extent - 1);
    return (struct Axis){axis.extent, -axis.to, -axis.from};
}

static int64_t parts_of(int64_t extent, int64_t length) {
    return (extent - 1) / length + 1;
}

/* Moves to a task's stretch of an axis, and gives its extent. It takes its digit off `task`. */
static ptrdiff_t cut_axis(struct Plane *plane, struct Axis axis, ptrdiff_t length, int64_t *task) {
    if (axis.extent <= length) return axis.extent;
    int64_t count = parts_of(axis.extent, length);
    ptrdiff_t skipped = (ptrdiff_t)(*task % count) * length;
    *task /= count;
    advance_plane(plane, axis, skipped);
    return axis.extent - skipped < length ? axis.extent - skipped : length;
}

static int32_t copy_tile(Call *call, const void *closure, int64_t task) {
    const struct CopyJob *job = closure;
    struct Plane plane = job->plane;
    (void)call;
    plane.along.extent = cut_axis(&plane, job->plane.along, job->length, &task);
    plane.across.extent = cut_axis(&plane, job->plane.across, job->rows, &task);
    for (size_t at = 0; at < job->outer_count; at++) cut_axis(&plane, job->outer[at], 1, &task);
    copy_plane(plane);
    return 0;
}

static int32_t table_copy(Call *call, void *to, const void *from, size_t scalar_bytes,
                          const struct hl_copy_side *sides, size_t count) {
    struct Plane plane = {to, from, (ptrdiff_t)scalar_bytes, ONE_POINT, ONE_POINT};
    /* In order of their strides in the destination. The components of an element are one more. */
    struct Axis all[HL_MOST_DIMENSIONS + 1], *first = all, *end = all;
    for (size_t at = 0; at < count; at++) {
        if (sides[at].extent < 1) return 0;
    }
    for (const struct hl_copy_side *side = sides; side < sides + count; side++) {
        if (side->extent == 1) continue;
        struct Axis axis = {(ptrdiff_t)side->extent, (ptrdiff_t)side->to_stride * plane.size,
                            (ptrdiff_t)side->from_stride * plane.size};
        if (axis.to < 0) axis = reverse_axis(&plane, axis);
        struct Axis *place = end++;
        for (; place > all && place[-1].to > axis.to; place--) place[0] = place[-1];
        *place = axis;
    }

    /* What lies side by side at both ends is one larger element, for as long as a task can hold it. */
    while (first < end && first->to == plane.size && first->from == plane.size &&
           first->extent <= TASK_BYTES / plane.size)
        plane.size *= first++->extent;
    if (first < end) plane.along = *first++;
    struct Axis *nearest = NULL;
    for (struct Axis *axis = first; axis < end; axis++) {
        ptrdiff_t best = distance(nearest ? nearest->from : plane.along.from);
        if (axis->from != 0 && distance(axis->from) < best) nearest = axis;
    }
    if (first < end) plane.across = nearest ? *nearest : *first;
    if (nearest) *nearest = *first;
    if (first < end) first++;
    if (plane.across.from < 0) plane.across = reverse_axis(&plane, plane.across);

    ptrdiff_t elements = plane.size < TASK_BYTES ? TASK_BYTES / plane.size : 1, length = elements;
    if (nearest)
        length /= plane.across.extent < TRANSPOSED_TILE ? plane.across.extent : TRANSPOSED_TILE;
    if (length > plane.along.extent) length = plane.along.extent;
    if (length < 1) length = 1;
    struct CopyJob job = {plane, first, (size_t)(end - first), length, elements / length};
    int64_t planes = 1;
    for (struct Axis *axis = first; axis < end; axis++) planes *= axis->extent;
    int64_t tasks =
        planes * parts_of(plane.along.extent, length) * parts_of(plane.across.extent, job.rows);
    if (planes * plane.along.extent * plane.across.extent * plane.size >= PARALLEL_BYTES)
        return call->table.parallel_for(call, copy_tile, &job, 0, tasks);
    for (int64_t task = 0; task < tasks; task++) copy_tile(call, &job, task);
    return 0;
}
