import mxnet

layer = mxnet.gluon.nn.Dense(4)
layer.initialize()
print(layer(mxnet.nd.ones((2, 8))).asnumpy().shape)
