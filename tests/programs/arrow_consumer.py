"""Takes a trace's columns in every way that Arrow's C interfaces allow, with no Arrow library."""

import ctypes
import gc
import random
import sys
import threading
from ctypes import POINTER, byref, c_char_p, c_int64, c_void_p

import opscope


class Schema(ctypes.Structure):
    pass


class Array(ctypes.Structure):
    pass


def ending(kind):
    pointer = POINTER(kind)
    rest = [("children", POINTER(pointer)), ("dictionary", pointer)]
    return [*rest, ("release", c_void_p), ("private_data", c_void_p)]


Schema._fields_ = [
    *[(name, c_char_p) for name in ("format", "name", "metadata")],
    *[(name, c_int64) for name in ("flags", "n_children")],
    *ending(Schema),
]
Array._fields_ = [
    *[(name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")],
    ("buffers", POINTER(c_void_p)),
    *ending(Array),
]


class Stream(ctypes.Structure):
    _fields_ = tuple(
        (name, c_void_p)
        for name in ("get_schema", "get_next", "get_last_error", "release", "private_data")
    )


capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def move(source):
    moved = type(source).from_buffer_copy(source)
    source.release = None
    return moved


def release(thing):
    """ctypes lets go of the GIL for the call."""
    ctypes.CFUNCTYPE(None, c_void_p)(thing.release)(byref(thing))
    assert not thing.release


def get(stream, callback, out):
    assert (
        ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p)(callback)(byref(stream), byref(out)) == 0
    )
    return out


def mapped_files():
    with open("/proc/self/maps") as maps:
        return sum("(deleted)" in line for line in maps)


def words(dictionary):
    offsets = (c_int64 * (dictionary.length + 1)).from_address(dictionary.buffers[1])
    text = ctypes.string_at(dictionary.buffers[2], offsets[-1])
    return [text[offsets[i] : offsets[i + 1]].decode() for i in range(dictionary.length)]


def take_apart(spans):
    """Returns the dictionary of names, and all else that is left to release."""
    spans.__arrow_c_stream__(), spans.__arrow_c_schema__()  # never consumed
    capsule = spans.__arrow_c_schema__()
    schema = move(Schema.from_address(capsule_pointer(capsule, b"arrow_schema")))
    name = move(schema.children[0].contents)
    release(schema)
    assert (name.name, name.format, name.dictionary.contents.format) == (b"name", b"i", b"U")

    capsule = spans.__arrow_c_stream__()
    stream = move(Stream.from_address(capsule_pointer(capsule, b"arrow_array_stream")))
    held = [name, stream, get(stream, stream.get_schema, Schema())]
    batch = get(stream, stream.get_next, Array())
    column, other = move(batch.children[0].contents), move(batch.children[2].contents)
    release(batch)
    names = move(column.dictionary.contents)
    release(column)
    assert not get(stream, stream.get_next, Array(release=1)).release

    capsule = spans.__arrow_c_stream__()
    in_place = Stream.from_address(capsule_pointer(capsule, b"arrow_array_stream"))
    held += [other, get(in_place, in_place.get_next, Array())]
    release(in_place)
    return names, held


before = mapped_files()
for seed in range(3):
    names, held = take_apart(opscope.read(sys.argv[1]).spans)
    gc.collect()
    random.Random(seed).shuffle(held)
    threads = [threading.Thread(target=release, args=[thing]) for thing in held]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert mapped_files() == before + 1
    found = words(names)
    release(names)
    assert mapped_files() == before
print(*sorted(found))
