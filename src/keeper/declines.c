#include "keeper/declines.h"

struct decliner {
    struct public_key seller;
    uint8_t lack; /* Its place in the reason, or WAIT_LACKS_MAX if that had no room for it. */
};

struct declines {
    bool unwanted;
    struct wait_reason reason;
    struct decliner decliners[];
};

static struct declines *declines_of(struct kind *kind) {
    if (kind->declines == NULL) {
        kind->declines = g_new0(struct declines, 1);
        kind->declines->reason.cause = WAIT_DECLINED;
    }
    return kind->declines;
}

void declines_free(struct kind *kind) {
    g_clear_pointer(&kind->declines, g_free);
}

static bool is_unwanted(const struct kind *kind) {
    return kind->declines != NULL && kind->declines->unwanted;
}

bool declines_set_unwanted(struct kind *kind, bool unwanted) {
    if (is_unwanted(kind) == unwanted)
        return false;
    if (unwanted)
        declines_of(kind)->unwanted = true;
    else
        declines_free(kind);
    return true;
}

bool declines_are_wanted(const struct kind *kind) {
    return is_unwanted(kind) && kind->declines->reason.decliners < WAIT_DECLINERS_MAX;
}

const struct wait_reason *declines_reason(const struct kind *kind) {
    return is_unwanted(kind) && kind->declines->reason.decliners > 0 ? &kind->declines->reason
                                                                     : NULL;
}

/* Returns its place. */
static uint8_t count_lack(struct wait_reason *reason, const struct lack *lack) {
    unsigned place = WAIT_LACKS_MAX;
    for (unsigned i = WAIT_LACKS_MAX; i-- > 0;)
        place = reason->lacks[i].sellers == 0 ? i : place;
    for (unsigned i = 0; i < WAIT_LACKS_MAX; i++)
        place =
            reason->lacks[i].sellers > 0 && lack_equal(&reason->lacks[i].lack, lack) ? i : place;
    if (place < WAIT_LACKS_MAX) {
        reason->lacks[place].lack = *lack;
        reason->lacks[place].sellers++;
    }
    return place;
}

void declines_add(struct kind *kind, const struct public_key *seller, const struct lack *lack) {
    struct declines *declines = declines_of(kind);
    uint32_t at = 0, count = declines->reason.decliners;
    while (at < count && !public_key_equal(&declines->decliners[at].seller, seller))
        at++;
    if (at == WAIT_DECLINERS_MAX)
        return;
    if (at == count) {
        declines = g_realloc(declines, sizeof *declines + (count + 1) * sizeof(struct decliner));
        declines->reason.decliners++;
        kind->declines = declines;
    } else if (declines->decliners[at].lack < WAIT_LACKS_MAX) {
        declines->reason.lacks[declines->decliners[at].lack].sellers--;
    }
    declines->decliners[at] = (struct decliner){*seller, count_lack(&declines->reason, lack)};
}
