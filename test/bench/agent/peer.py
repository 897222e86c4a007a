"""The Python client or server of the agent suite. Usage: peer.py serve|call ADDRESS [TO]. peer.cc is its twin."""
import itertools
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from measure.v1 import measure_pb2 as pb
from measure.v1 import measure_pb2_grpc as rpc

# The call and its check are those of ../workload.js.
ARGUMENT_BYTES, DIGITS, LOWEST, THREADS = 64, 9, 10**8, 16
numbers = itertools.count(LOWEST)


class Measure(rpc.MeasureServiceServicer):
    def Foo(self, request, context):
        return pb.FooResponse(return_value=int(request.op[-DIGITS:]) + len(request.op))


def call_until(stub, metadata, end):
    seconds = []
    while not seconds or time.perf_counter() < end:
        number = next(numbers)
        start = time.perf_counter()
        reply = stub.Foo(pb.FooRequest(op=str(number).rjust(ARGUMENT_BYTES, "x")), metadata=metadata, timeout=30)
        if reply.return_value != number + ARGUMENT_BYTES:
            raise ValueError(f"Call {number} got the wrong answer, {reply.return_value}.")
        seconds.append(time.perf_counter() - start)
    return seconds


role, address, *to = sys.argv[1:]
if role == "serve":
    server = grpc.server(ThreadPoolExecutor(THREADS))
    rpc.add_MeasureServiceServicer_to_server(Measure(), server)
    server.add_insecure_port(address)
    server.start()
    print("{}", flush=True)
    server.wait_for_termination()

stub = rpc.MeasureServiceStub(grpc.insecure_channel(address))
metadata = [("esperanto-to", peer) for peer in to]
for in_flight, ms in map(json.loads, sys.stdin):
    start = time.perf_counter()
    with ThreadPoolExecutor(in_flight) as pool:
        loops = [pool.submit(call_until, stub, metadata, start + ms / 1000) for _ in range(in_flight)]
    seconds = sorted(itertools.chain.from_iterable(loop.result() for loop in loops))
    elapsed = time.perf_counter() - start
    print(json.dumps({"calls": len(seconds), "seconds": elapsed, "p50": seconds[len(seconds) // 2]}), flush=True)
