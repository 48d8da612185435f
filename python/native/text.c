/* Python strings to C strings and back. Any name is accepted, so that naming never raises. */
#include "native.h"

#include <string.h>

static const char replacement[3] = {'\xEF', '\xBF', '\xBD'}; /* U+FFFD */

static bool starts_with_surrogate(const unsigned char *bytes, Py_ssize_t size)
{
    return size >= 3 && bytes[0] == 0xED && (bytes[1] & 0xE0) == 0xA0 && (bytes[2] & 0xC0) == 0x80;
}

/* Other broken UTF-8 is left to the library, which mends it for C callers too. */
static bool copy_mended(struct text *text, const char *bytes, Py_ssize_t size)
{
    Py_ssize_t mended_size = size;
    for (Py_ssize_t i = 0; i < size; i++)
        mended_size += bytes[i] == '\0' ? (Py_ssize_t)sizeof replacement - 1 : 0;
    text->copy = PyBytes_FromStringAndSize(NULL, mended_size);
    if (!text->copy)
        return false;
    char *out = PyBytes_AsString(text->copy);
    text->bytes = out;
    for (Py_ssize_t i = 0; i < size;) {
        bool surrogate = starts_with_surrogate((const unsigned char *)bytes + i, size - i);
        if (surrogate || bytes[i] == '\0') {
            memcpy(out, replacement, sizeof replacement);
            out += sizeof replacement;
            i += surrogate ? 3 : 1;
        } else {
            *out++ = bytes[i++];
        }
    }
    return true;
}

static bool copy_with_surrogates(struct text *text, PyObject *string)
{
    PyObject *encoded = PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
    if (!encoded)
        return false;
    bool copied = copy_mended(text, PyBytes_AsString(encoded), PyBytes_Size(encoded));
    Py_DECREF(encoded);
    return copied;
}

bool text_from_object(struct text *text, PyObject *object)
{
    Py_ssize_t size;
    text->copy = NULL;
    if (PyUnicode_CheckExact(object) || PyUnicode_Check(object)) {
        text->bytes = PyUnicode_AsUTF8AndSize(object, &size);
        if (!text->bytes) {
            if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError))
                return false;
            PyErr_Clear();
            return copy_with_surrogates(text, object);
        }
    } else if (PyBytes_Check(object)) {
        text->bytes = PyBytes_AsString(object);
        size = PyBytes_Size(object);
    } else {
        PyErr_Format(PyExc_TypeError, "a name must be str or bytes, not %R", Py_TYPE(object));
        return false;
    }
    return strlen(text->bytes) == (size_t)size || copy_mended(text, text->bytes, size);
}

void text_release(struct text *text)
{
    Py_CLEAR(text->copy);
}

PyObject *text_to_str(const char *bytes)
{
    return PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)strlen(bytes), "replace");
}
