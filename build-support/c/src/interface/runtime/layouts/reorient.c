
/* Renames the dimensions of a pipeline that treats every point alike, so that its first output's
 * memory is walked forwards. */

enum { SHORT_ROW = 256 };

struct Turn {
    const struct hl_dimension *leader;
    size_t dimensions;
    /* The `stepped` dimensions with more than one point, by the size of the leader's strides. */
    size_t order[HL_MOST_DIMENSIONS], stepped;
    /* How many of those make up a row, and its length. */
    size_t joined;
    int64_t row;
};

/* A buffer's stride in the direction in which the leader's addresses rise. */
static int64_t turned_stride(const struct Turn *turn, const struct hl_dimension *dims, size_t dim) {
    return turn->leader[dim].stride < 0 ? -dims[dim].stride : dims[dim].stride;
}

/* Whether every input holds the leader's box, and every output has just that. */
static bool share_a_box(const struct Offer *offer, const struct Turn *turn) {
    for (size_t place = 0; place < offer->count; place++) {
        const struct hl_dimension *dims = dims_of(offer, place);
        for (size_t dim = 0; dims && dim < turn->dimensions; dim++) {
            struct hl_dimension own = dims[dim], led = turn->leader[dim];
            if (led.extent < 1 || led.min < own.min || own.min + own.extent < led.min + led.extent)
                return false;
            if (offer->subjects[place].is_written && own.extent != led.extent) return false;
        }
    }
    return true;
}

static bool can_join_next(const struct Offer *offer, const struct Turn *turn) {
    if (turn->joined == turn->stepped || turn->row >= SHORT_ROW) return false;
    size_t first = turn->order[0], next = turn->order[turn->joined];
    for (size_t place = 0; place < offer->count; place++) {
        const struct hl_dimension *dims = dims_of(offer, place);
        if (dims && turned_stride(turn, dims, first) * turn->row != turned_stride(turn, dims, next))
            return false;
    }
    return turn->row * turn->leader[next].extent <= INT32_MAX;
}

static void apply_turn(struct Grid *grid, const void *closure) {
    const struct Turn *turn = closure;
    for (size_t dim = 0; dim < turn->dimensions; dim++) {
        struct hl_dimension led = turn->leader[dim];
        int64_t first = led.min + (led.stride < 0 ? led.extent - 1 : 0);
        advance_grid(grid, dim, first - grid->dims[dim].min);
    }
    struct Grid given = *grid;
    for (size_t dim = 0; dim < turn->dimensions; dim++) {
        size_t at = dim == 0 ? 0 : turn->joined + dim - 1;
        grid->dims[dim] = (struct hl_dimension){0, 1, 0};
        if (at >= turn->stepped) continue;
        grid->dims[dim].extent = dim == 0 ? turn->row : turn->leader[turn->order[at]].extent;
        grid->dims[dim].stride = turned_stride(turn, given.dims, turn->order[at]);
    }
    /* The algorithm never asks for the size of a dimension that can be renamed. */
    memcpy(grid->whole, grid->dims, turn->dimensions * sizeof *grid->whole);
}

static int32_t table_reorient(Call *call, const void *const *arguments,
                              const struct hl_subject *subjects, size_t count, size_t dimensions) {
    struct Offer offer = {call, arguments, subjects, count};
    const struct hl_dimension *leader = leader_of(&offer);
    struct Turn turn = {leader, dimensions, {0}, 0, 1, 0};
    if (call->phase >= PHASE_REORIENTED || !share_a_box(&offer, &turn)) return HL_DECLINES;
    bool changes = false;
    for (size_t dim = 0; dim < dimensions; dim++) {
        if (leader[dim].extent == 1) continue;
        size_t at = turn.stepped++;
        for (; at > 0 && llabs(leader[turn.order[at - 1]].stride) > llabs(leader[dim].stride); at--)
            turn.order[at] = turn.order[at - 1];
        turn.order[at] = dim;
        changes |= at != dim || leader[dim].stride < 0;
    }
    if (turn.stepped == 0) return HL_DECLINES;
    turn.row = leader[turn.order[0]].extent;
    while (can_join_next(&offer, &turn)) turn.row *= leader[turn.order[turn.joined++]].extent;
    if (!changes && turn.joined == 1) return HL_DECLINES;
    call->phase = PHASE_REORIENTED;
    return call_again(&offer, apply_turn, &turn);
}
