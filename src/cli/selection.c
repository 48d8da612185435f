#include "cli/selection.h"

#include <stdlib.h>

#include "analysis/saturate.h"
#include "base/array.h"
#include "base/quantity.h"

static const char *option_name(int option)
{
    static const struct option options[] = {SELECTION_OPTIONS};
    return options[option - SELECT_NAME].name;
}

const char *selection_pattern_option(const struct selection_pattern *pattern)
{
    return option_name((pattern->excludes ? SELECT_EXCLUDE_NAME : SELECT_NAME) +
                       (int)pattern->subject);
}

static void take_pattern(const struct verb *verb, int option, struct selection *selection)
{
    if (!optarg[0])
        exit(verb_usage_error(verb, "--%s needs a pattern", option_name(option)));
    if (!ARRAY_RESERVE(selection->patterns, selection->pattern_capacity,
                       selection->pattern_count + 1))
        exit(verb_usage_error(verb, "out of memory"));
    selection->patterns[selection->pattern_count++] = (struct selection_pattern){
        (enum subject)((option - SELECT_NAME) % SUBJECTS), option >= SELECT_EXCLUDE_NAME, optarg};
}

/* A bare number could be meant in any unit. */
static int64_t take_time(const struct verb *verb, int option)
{
    int64_t ns;
    if (!parse_duration(optarg, &ns) || (ns && !strpbrk(optarg, "smhdSMHD")) ||
        strpbrk(optarg, "xX") || (ns < 0 && option == SELECT_MIN_DURATION))
        exit(verb_usage_error(verb,
                              "--%s takes a time with a unit, such as 1.5s, 20ms or 50us, not '%s'",
                              option_name(option), optarg));
    return ns;
}

static bool parse_step(const char *text, int64_t *number)
{
    uint64_t count;
    bool ok = parse_count(text, &count);
    *number = ok ? saturated(count) : 0;
    return ok;
}

/* "A", "A-B" or "A-". */
static bool parse_steps(const char *text, struct step_selection *selection)
{
    char first[32];
    const char *dash = strchrnul(text, '-');
    if (!text_copy(first, sizeof first, (struct text){text, (size_t)(dash - text)}) ||
        !parse_step(first, &selection->first))
        return false;
    selection->is_range = true;
    selection->last = *dash ? INT64_MAX : selection->first;
    return !*dash || !dash[1] ||
           (parse_step(dash + 1, &selection->last) && selection->last >= selection->first);
}

bool take_selection_option(const struct verb *verb, int option, struct selection *selection)
{
    if (option < SELECT_NAME || option > SELECT_NO_ALIGN)
        return false;
    if (option == SELECT_NO_ALIGN) {
        selection->aligns_clocks = false;
    } else if (option <= SELECT_EXCLUDE_THREAD) {
        take_pattern(verb, option, selection);
    } else if (option == SELECT_FROM) {
        selection->from_ns = take_time(verb, option);
        selection->has_from = true;
    } else if (option == SELECT_TO) {
        selection->to_ns = take_time(verb, option);
        selection->has_to = true;
    } else if (option == SELECT_MIN_DURATION) {
        selection->min_duration_ns = take_time(verb, option);
    } else if (option == SELECT_STEPS && !parse_steps(optarg, &selection->steps)) {
        exit(verb_usage_error(
            verb, "--steps takes a step or a range, such as 5, 5-9 or 5-, not '%s'", optarg));
    } else if (option == SELECT_SKIP_STEPS && !parse_count(optarg, &selection->steps.skipped)) {
        exit(verb_usage_error(verb, "--skip-steps takes a number of steps, not '%s'", optarg));
    }
    if (selection->steps.is_range && selection->steps.skipped)
        exit(verb_usage_error(verb, "give either --steps or --skip-steps"));
    return true;
}

bool selection_has_subject(const struct selection *selection, enum subject subject)
{
    for (size_t i = 0; i < selection->pattern_count; i++)
        if (selection->patterns[i].subject == subject)
            return true;
    return false;
}

bool selection_has_steps(const struct selection *selection)
{
    return selection->steps.is_range || selection->steps.skipped;
}

bool selection_keeps_ends(const struct selection *selection)
{
    return !selection->pattern_count && !selection->has_to && !selection->min_duration_ns &&
           !selection->steps.is_range;
}

bool selection_is_all(const struct selection *selection)
{
    return selection_keeps_ends(selection) && !selection->has_from && !selection->steps.skipped;
}

void selection_free(struct selection *selection)
{
    free(selection->patterns);
}
