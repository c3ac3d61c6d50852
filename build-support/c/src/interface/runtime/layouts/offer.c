
/* A call that compiled code has offered to the runtime, to be made again with other buffers. */

struct Offer {
    Call *call;
    const void *const *arguments;
    const struct hl_subject *subjects;
    size_t count;
};

/* A copy of a buffer's description, which can be changed. */
struct Grid {
    struct hl_subject subject;
    char *host;
    struct hl_dimension dims[HL_MOST_DIMENSIONS];
    /* The image that the pipeline sees, which `dims` must stay inside. */
    struct hl_dimension whole[HL_MOST_DIMENSIONS];
};

typedef void GridChange(struct Grid *, const void *closure);

/* An argument's dimensions, or null if it is no subject. */
static const struct hl_dimension *dims_of(const struct Offer *offer, size_t place) {
    if (offer->subjects[place].scalar_bytes == 0) return NULL;
    return ((const struct hl_buffer *)offer->arguments[place])->dims;
}

/* The dimensions of the first output. */
static const struct hl_dimension *leader_of(const struct Offer *offer) {
    size_t place = 0;
    while (!offer->subjects[place].is_written) place++;
    return dims_of(offer, place);
}

/* Starts the buffer so many points further along a dimension. */
static void advance_grid(struct Grid *grid, size_t dim, int64_t points) {
    grid->host += (ptrdiff_t)(points * grid->dims[dim].stride * grid->subject.scalar_bytes);
    grid->dims[dim].min += points;
}

/* Each level of the recursion holds one changed buffer, so a call needs no heap. */
static int32_t change_and_call(const struct Offer *offer, size_t place, const void **arguments,
                               GridChange *change, const void *closure) {
    for (; place < offer->count && offer->subjects[place].scalar_bytes == 0; place++)
        arguments[place] = offer->arguments[place];
    if (place == offer->count) return offer->call->level->entry(offer->call, arguments);
    const struct hl_buffer *given = offer->arguments[place];
    struct Grid grid = {offer->subjects[place], given->host, {{0, 0, 0}}, {{0, 0, 0}}};
    memcpy(grid.dims, given->dims, grid.subject.rank * sizeof *grid.dims);
    memcpy(grid.whole, given->whole, grid.subject.rank * sizeof *grid.whole);
    change(&grid, closure);
    struct hl_buffer buffer = {grid.host, grid.dims, NULL, grid.whole, given->component_stride, 0};
    arguments[place] = &buffer;
    int32_t status = change_and_call(offer, place + 1, arguments, change, closure);
    arguments[place] = NULL;
    return status;
}

/* Calls the function again, with each subject as `change` leaves it. */
static int32_t call_again(const struct Offer *offer, GridChange *change, const void *closure) {
    const void *arguments[HL_MOST_OFFERED_ARGUMENTS];
    return change_and_call(offer, 0, arguments, change, closure);
}
