/* The part of a trace that the user asks for, in the same words for every verb. */
#pragma once

#include "analysis/steps.h"
#include "cli/verb.h"

enum selection_option {
    SELECT_NAME = 0x1000,
    SELECT_CATEGORY,
    SELECT_THREAD,
    SELECT_EXCLUDE_NAME,
    SELECT_EXCLUDE_CATEGORY,
    SELECT_EXCLUDE_THREAD,
    SELECT_FROM,
    SELECT_TO,
    SELECT_STEPS,
    SELECT_SKIP_STEPS,
    SELECT_MIN_DURATION,
    SELECT_NO_ALIGN,
};

/* clang-format off */
#define INTERVAL_OPTIONS                                                    \
    {"from", required_argument, NULL, SELECT_FROM},                         \
    {"to", required_argument, NULL, SELECT_TO},                             \
    {"steps", required_argument, NULL, SELECT_STEPS},                       \
    {"skip-steps", required_argument, NULL, SELECT_SKIP_STEPS}

#define SELECTION_OPTIONS                                                   \
    {"name", required_argument, NULL, SELECT_NAME},                         \
    {"category", required_argument, NULL, SELECT_CATEGORY},                 \
    {"thread", required_argument, NULL, SELECT_THREAD},                     \
    {"exclude-name", required_argument, NULL, SELECT_EXCLUDE_NAME},         \
    {"exclude-category", required_argument, NULL, SELECT_EXCLUDE_CATEGORY}, \
    {"exclude-thread", required_argument, NULL, SELECT_EXCLUDE_THREAD},     \
    INTERVAL_OPTIONS,                                                       \
    {"min-duration", required_argument, NULL, SELECT_MIN_DURATION}

/* For a verb that sets `aligns_clocks`. */
#define ALIGN_OPTION {"no-align", no_argument, NULL, SELECT_NO_ALIGN}
/* clang-format on */

#define ALIGN_HELP \
    "      --no-align        keep each host's own times, whatever the collectives say\n"

#define INTERVAL_HELP                                                                           \
    "      --from T, --to T  from the trace's start, such as 1.5s or 200ms, or if negative\n"   \
    "                        from its end. Spans are clipped at the edges\n"                    \
    "      --steps A-B       only these steps, as `stats --by step` numbers them; also A, A-\n" \
    "      --skip-steps N    leave out the first N steps, as warm-up\n"

/* A section of a verb's help. */
#define SELECTION_HELP                                                                         \
    "To select a part:\n"                                                                      \
    "      --name P, --category P, --thread P\n"                                               \
    "                        only what matches; repeat one for alternatives. P is any part\n"  \
    "                        of a name, in any case (conv), all of it with wildcards\n"        \
    "                        ('aten::*mm') or exactly ('^relu$'); for a thread, also its id\n" \
    "      --exclude-name P, --exclude-category P, --exclude-thread P\n"                       \
    "                        all but what matches\n" INTERVAL_HELP                             \
    "      --min-duration T  only spans at least this long, such as 50us\n"

enum subject { SUBJECT_NAME, SUBJECT_CATEGORY, SUBJECT_THREAD, SUBJECTS };

struct selection_pattern {
    enum subject subject;
    bool excludes;
    const char *text;
};

/* All zero selects everything. */
struct selection {
    struct selection_pattern *patterns;
    size_t pattern_count;
    size_t pattern_capacity;
    bool has_from;
    bool has_to;
    int64_t from_ns; /* from the trace's start, or if negative from its end */
    int64_t to_ns;
    struct step_selection steps;
    int64_t min_duration_ns;
    bool aligns_clocks; /* several hosts' traces are put on one clock first */
};

/* False if the option is none of SELECTION_OPTIONS. Exits if its value is bad. */
bool take_selection_option(const struct verb *verb, int option, struct selection *selection);

bool selection_has_subject(const struct selection *selection, enum subject subject);
bool selection_has_steps(const struct selection *selection);
bool selection_keeps_ends(const struct selection *selection); /* it leaves out a start at most */
bool selection_is_all(const struct selection *selection);

/* The long name of an option, without its dashes. */
const char *selection_pattern_option(const struct selection_pattern *pattern);

void selection_free(struct selection *selection);
