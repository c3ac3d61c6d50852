
/* Calls a pipeline on pieces of its outputs, in parallel, so that its dense copies stay in the cache. */

enum { PIECE_BYTES = 256 << 10, INNER_STEP = 64, OUTER_STEP = 8 };

struct Division {
    struct Offer offer;
    const struct hl_dimension *whole;
    size_t dimensions;
    int64_t piece[HL_MOST_DIMENSIONS];
};

struct Piece {
    const struct Division *division;
    int64_t number;
};

static void crop_to_piece(struct Grid *grid, const void *closure) {
    const struct Piece *piece = closure;
    const struct Division *division = piece->division;
    int64_t rest = piece->number;
    for (size_t dim = 0; grid->subject.is_written && dim < division->dimensions; dim++) {
        int64_t extent = division->whole[dim].extent, length = division->piece[dim];
        if (length == extent) continue;
        int64_t count = parts_of(extent, length), skipped = rest % count * length;
        rest /= count;
        advance_grid(grid, dim, skipped);
        grid->dims[dim].extent = extent - skipped < length ? extent - skipped : length;
    }
}

static int32_t call_piece(Call *call, const void *closure, int64_t number) {
    struct Piece piece = {closure, number};
    (void)call;
    return call_again(&piece.division->offer, crop_to_piece, &piece);
}

/* Halves the side that is the most times its least length, until a piece is small enough. */
static void choose_piece(struct Division *division, const int64_t *least) {
    const struct Offer *offer = &division->offer;
    int64_t *piece = division->piece, steps[HL_MOST_DIMENSIONS], shortest[HL_MOST_DIMENSIONS];
    double point_bytes = 0;
    for (size_t place = 0; place < offer->count; place++)
        point_bytes += offer->subjects[place].scalar_bytes * offer->subjects[place].components;
    for (size_t dim = 0; dim < division->dimensions; dim++) {
        struct hl_dimension led = division->whole[dim];
        bool is_inner = dim == 0, can_cut = least[dim] > 0;
        for (size_t place = 0; place < offer->count; place++) {
            const struct hl_dimension *dims = dims_of(offer, place);
            if (!dims || dim >= offer->subjects[place].rank) continue;
            is_inner |= dims[dim].stride != 0 && llabs(dims[dim].stride) < llabs(dims[0].stride);
            if (offer->subjects[place].is_written)
                can_cut &= dims[dim].min == led.min && dims[dim].extent == led.extent;
        }
        piece[dim] = led.extent;
        steps[dim] = is_inner ? INNER_STEP : OUTER_STEP;
        shortest[dim] = !can_cut ? 0 : least[dim] > 2 * steps[dim] ? least[dim] : 2 * steps[dim];
    }
    for (;;) {
        double bytes = point_bytes;
        int64_t most = 2;
        size_t chosen = division->dimensions;
        for (size_t dim = 0; dim < division->dimensions; dim++) {
            bytes *= (double)piece[dim];
            if (shortest[dim] > 0 && piece[dim] / shortest[dim] >= most)
                most = piece[dim] / shortest[dim], chosen = dim;
        }
        if (bytes <= PIECE_BYTES || chosen == division->dimensions) return;
        piece[chosen] = parts_of(piece[chosen] / 2, steps[chosen]) * steps[chosen];
    }
}

static int32_t table_divide(Call *call, const void *const *arguments,
                            const struct hl_subject *subjects, size_t count, size_t dimensions,
                            const int64_t *least) {
    if (call->phase >= PHASE_DIVIDED) return HL_DECLINES;
    struct Offer offer = {call, arguments, subjects, count};
    struct Division division = {offer, leader_of(&offer), dimensions, {0}};
    choose_piece(&division, least);
    int64_t pieces = 1;
    for (size_t dim = 0; dim < dimensions; dim++) {
        int64_t extent = division.whole[dim].extent;
        pieces *= extent < 1 ? 0 : parts_of(extent, division.piece[dim]);
    }
    if (pieces < 2) return HL_DECLINES;
    call->phase = pieces >= halide_get_num_threads() ? PHASE_DIVIDED_AMONG_THREADS : PHASE_DIVIDED;
    return share_among_threads(call, call_piece, &division, 0, pieces);
}
