/* A file or a pipe as the bytes that its writer meant: gzip is undone, UTF-16 becomes UTF-8, and a
 * byte-order mark is dropped. It goes by the content, never the name. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct input;

/* Owns `fd`, even on failure. `path` is for messages; it and `error` must outlive the input. */
struct input *input_open(int fd, const char *path, struct error *error);
void input_close(struct input *input);

/* The first few thousand bytes. Call it before reading; they are still to be read. */
struct text input_head(const struct input *input);

/* 0 at the end, or negative with the error set. `size` is at least 4. */
ssize_t input_read(struct input *input, char *bytes, size_t size);

/* Copies the rest into a temporary file, for a reader that must seek. Returns it, or -1. */
int input_copy_to_file(struct input *input);

const char *input_path(const struct input *input);
