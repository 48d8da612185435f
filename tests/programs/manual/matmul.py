import numpy
import pyopencl
import pyopencl.array

queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
print((pyopencl.array.to_device(queue, numpy.ones(64, numpy.float32)) * 2).get().sum())
