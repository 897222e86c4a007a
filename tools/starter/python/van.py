"""A van. It never asks whether it is online: its agent keeps each call until its deadline, and it runs once."""
import itertools
import random
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

sys.path.insert(0, str(Path(__file__).parent / "gen"))
from fleet.v1 import fleet_pb2 as pb
from fleet.v1 import fleet_pb2_grpc as rpc

DEPOT = "hub@north/depot"
# As in the script "agent" of package.json.
AGENT_ADDRESS = "unix:data/agent.sock"
OWN_ADDRESS = "unix:data/van.sock"


class Listener(rpc.DepotListenerServiceServicer):
    def Announce(self, request, context):
        print(f"the depot says: {request.text}", flush=True)
        return pb.AnnounceResponse()

    def Locate(self, request, context):
        return pb.LocateResponse(return_value=pb.Position(x=random.uniform(0, 100), y=random.uniform(0, 100)))


def call(method, request):
    """If the agent restarts during a call, the call is made again. Its key lets the agent see that it is the same."""
    metadata = [("esperanto-to", DEPOT), ("esperanto-key", str(uuid.uuid4()))]
    while True:
        try:
            # The call is cancelled at this deadline, so it must be longer than a van spends out of reach.
            return method(request, metadata=metadata, timeout=600, wait_for_ready=True)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(0.1)


Path("data").mkdir(exist_ok=True)
server = grpc.server(ThreadPoolExecutor())
rpc.add_DepotListenerServiceServicer_to_server(Listener(), server)
server.add_insecure_port(OWN_ADDRESS)
server.start()
depot = rpc.DepotServiceStub(grpc.insecure_channel(AGENT_ADDRESS))

try:
    for number in itertools.count(1):
        parcel = f"P{number}"
        street = call(depot.Destination, pb.DestinationRequest(parcel=parcel)).return_value
        print(f"taking {parcel} to {street}", flush=True)
        time.sleep(random.uniform(1, 5))
        call(depot.Delivered, pb.DeliveredRequest(parcel=parcel))
except KeyboardInterrupt:
    server.stop(grace=1).wait()
