"""A robot in Python: picks each item that is named on its input, then reports to the hub of server.js.

Usage: python3 robot.py AGENT_ADDRESS OWN_ADDRESS. README.md says how to start its agent.
"""
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
from esperanto.v1.call_pb2 import CallFailure
from warehouse.v1 import warehouse_pb2 as pb
from warehouse.v1 import warehouse_pb2_grpc as rpc

shift_is_over = threading.Event()


class Listener(rpc.DispatchListenerServiceServicer):
    def Locate(self, request, context):  # solres
        return pb.LocateResponse(at=pb.Position(x=1, y=2))

    def Alarm(self, request, context):  # notify
        print(f"alarm of level {request.level} in zone {request.zone}: ending the shift", flush=True)
        shift_is_over.set()
        return pb.AlarmResponse()


def call(method, request):
    """The agent sees a call through a lost network. Repeating it with its key sees it through a lost agent, and once."""
    metadata = [("esperanto-to", "hub@north/dispatch"), ("esperanto-key", str(uuid.uuid4()))]
    while True:
        try:
            return method(request, metadata=metadata, timeout=600, wait_for_ready=True)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(0.1)


def raised(error, exception):
    """Whether a call failed with this declared exception, whose fields are then filled in."""
    status = CallFailure.FromString(dict(error.trailing_metadata()).get("grpc-status-details-bin", b""))
    return any(detail.Unpack(exception) for detail in status.details)


agent_address, own_address = sys.argv[1:]
server = grpc.server(ThreadPoolExecutor())
rpc.add_DispatchListenerServiceServicer_to_server(Listener(), server)
server.add_insecure_port(own_address)
server.start()
dispatch = rpc.DispatchServiceStub(grpc.insecure_channel(agent_address))

for line in sys.stdin:
    try:
        reply = call(dispatch.Reserve, pb.ReserveRequest(sku=line.strip(), count=2))  # reqres
        print(f"reservation {reply.return_value} is on the shelf at {reply.shelf.x:g}, {reply.shelf.y:g}", flush=True)
    except grpc.RpcError as error:
        if not raised(error, out_of_stock := pb.OutOfStock()):
            raise
        print(f"{out_of_stock.sku} is out of stock", flush=True)

call(dispatch.Report, pb.ReportRequest(battery=0.15))  # oneway
shift_is_over.wait()
server.stop(grace=5).wait()
