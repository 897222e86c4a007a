"""A stock threaded server for shop.Till, which prints each start. Usage: till.py GENERATED ADDRESS"""
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

sys.path.insert(0, sys.argv[1])
import grpc
from shop.v1 import shop_pb2, shop_pb2_grpc


def start(request, context):
    """Returns whether the call is marked. One write keeps the line whole, also at a kill."""
    entries = dict(context.invocation_metadata())
    is_marked = entries["esperanto-redelivered"] == "true"
    os.write(1, f"{request.n}{' again' if is_marked else ''}\n".encode())
    return is_marked


class Till(shop_pb2_grpc.TillServiceServicer):
    def Ask(self, request, context):
        is_marked = start(request, context)
        if request.load == b"unavailable":
            context.abort(grpc.StatusCode.UNAVAILABLE, "The drawer is stuck.")
        if request.load == b"verbose":
            raise ValueError("x" * 200_000)
        if request.load == b"hang" and not is_marked:
            time.sleep(600)
        return shop_pb2.AskResponse(return_value=request.n + 1)

    def Tell(self, request, context):
        start(request, context)
        context.send_initial_metadata(())
        if request.load == b"die":
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.002)
        return shop_pb2.TellResponse()


server = grpc.server(ThreadPoolExecutor(16))
shop_pb2_grpc.add_TillServiceServicer_to_server(Till(), server)
server.add_insecure_port(sys.argv[2])
server.start()


def stop(*_):
    server.stop(grace=0).wait(timeout=1)
    os._exit(0)


signal.signal(signal.SIGTERM, stop)
server.wait_for_termination()
