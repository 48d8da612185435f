#include "render/json.h"

#include "render/display.h"

void json_put_key(struct buffer *out, const char *key)
{
    bool needs_comma = out->size && !strchr("{ ", out->data[out->size - 1]);
    buffer_printf(out, "%s\"%s\": ", needs_comma ? ", " : "", key);
}

void json_put_integer(struct buffer *out, const char *key, int64_t value)
{
    json_put_key(out, key);
    buffer_put_decimal(out, value);
}

void json_put_bool(struct buffer *out, const char *key, bool value)
{
    json_put_key(out, key);
    buffer_put_text(out, value ? "true" : "false");
}

void json_put_count(struct buffer *out, const char *key, int64_t count)
{
    if (count < 0)
        json_put_string(out, key, NULL);
    else
        json_put_integer(out, key, count);
}

void json_put_string(struct buffer *out, const char *key, const char *value)
{
    json_put_key(out, key);
    if (value)
        display_put_json(out, value);
    else
        buffer_put_text(out, "null");
}

void json_take_string(struct buffer *out, const char *key, struct buffer *value)
{
    json_put_string(out, key, buffer_text(value));
    out->failed |= value->failed;
    buffer_free(value);
}
