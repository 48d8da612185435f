/* A trace's report, as one HTML page that needs no network. */
#pragma once

#include "analysis/findings.h"
#include "analysis/flame.h"
#include "analysis/ranks/ranks.h"
#include "analysis/step_times.h"
#include "analysis/why/why.h"
#include "base/buffer.h"

/* No page is longer, whatever the trace. */
enum { PAGE_MAX_BYTES = 5 * 1000 * 1000 - 1, PAGE_ASSET_MAX_BYTES = 50 * 1000 };

/* A style sheet or a script, with the digest by which the page's security policy allows it. */
struct page_asset {
    const char *text;
    const char *sha256_base64;
};

/* embed.cmake makes these from the files in this folder. Only the command is linked with them. */
extern const struct page_asset page_style, page_script;

/* Every analysis is finished. */
struct page_content {
    const struct page_asset *style;
    const struct page_asset *script;
    const char *title;     /* any bytes */
    const char *selection; /* the options that chose a part of the trace, or "" */
    bool is_sifted;        /* spans were left out by name or length, so gaps mean nothing */
    bool lacks_start;      /* keep_last deleted it */
    const struct stats *stats;
    const struct layer_tree *layers;
    const struct step_times *steps;
    const struct memory_report *memory;
    const struct why_report *why; /* may be NULL */
    const struct ranks_report *ranks;
    const struct flame *flame;
    const struct overview *overview;
};

void render_page(const struct page_content *content, struct buffer *out);
