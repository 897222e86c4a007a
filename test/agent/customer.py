"""A stock client that makes one call. Usage: customer.py GENERATED ADDRESS [KEY]"""
import sys

sys.path.insert(0, sys.argv[1])
import grpc
from shop.v1 import shop_pb2, shop_pb2_grpc

till = shop_pb2_grpc.TillServiceStub(grpc.insecure_channel(sys.argv[2]))
metadata = [("esperanto-to", "hub@north/till")] + [("esperanto-key", key) for key in sys.argv[3:]]
print(till.Ask(shop_pb2.AskRequest(n=1), metadata=metadata).return_value)
